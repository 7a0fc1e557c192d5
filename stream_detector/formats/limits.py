"""The sizes of what is read. docs/inputs.md states the limits."""

HEAD_BYTES = 64 * 2**10  # What a format is recognised from.
BLOCK_BYTES = 4 * 2**20
MERGE_BYTES = 16 * 2**20  # The blocks of all the files that are read together.
MERGED_AT_ONCE = 32  # More files are merged in groups first, through temporary files.

MAX_LINE_BYTES = 2**20  # Also of a message.
MAX_DOCUMENT_BYTES = 32 * 2**20  # Of a format that must be held whole, decompressed.
MAX_EXPANSION = 500  # Of compressed data, once past the size of a document. Logs reach about 30, and a bomb 1,000.
MAX_NESTING = 32
MAX_COLUMNS = 2048  # Of a record, and of a batch.
MAX_NAMES = 2**16  # Of all the columns in a file whose records differ in theirs.
MAX_SHEET_CELLS = 2**24  # Of a workbook's sheet, up to its last row and column.
MAX_SHEET_TEXT = 256 * 2**20
