"""Bytes to records: recognising a format from content, and reading it."""

from stream_detector.formats.base import Origin
from stream_detector.formats.files import read_bytes, read_files
from stream_detector.formats.messages import read_messages
from stream_detector.formats.reader import Reader

__all__ = ["Origin", "Reader", "read_bytes", "read_files", "read_messages"]
