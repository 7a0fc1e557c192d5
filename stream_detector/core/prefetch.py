"""Asks the processor for memory that a kernel will soon need, so that the waits for it overlap."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from stream_detector.core.arrays import Row

_LINE = 64  # Bytes that the cache fetches at a time.


def _prefetch(_: Any, row: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        fetch = builder.module.declare_intrinsic(
            "llvm.prefetch", [pointer], ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        )
        start, index = builder.bitcast(arguments[0], pointer), arguments[1].type
        with cgutils.for_range_slice(builder, index(0), arguments[1], index(_LINE)) as (offset, _):
            for_reading, into_second_level, as_data = number(0), number(2), number(1)
            builder.call(fetch, [builder.gep(start, [offset]), for_reading, into_second_level, as_data])

    return types.void(row, types.intp), generate


prefetch: Callable[[Row, int], None] = intrinsic(_prefetch)  # Takes a row, and how many of its first bytes.
