"""The product of small float32 matrices, for compiled code.

BLAS repacks both operands in each call, which at these sizes takes as long as multiplying them. It
also rounds a row differently depending on its neighbours, and has threads to be limited.
"""

from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.cpu import CPUContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from .._utils import compile_kernel

MATRIX = types.float32[:, :]
_INPUT = MATRIX.copy(readonly=True)
_SIGNATURE = types.void(_INPUT, _INPUT, _INPUT, MATRIX)
# A tile of the result stays in registers. These are its rows, and the widths of each row's
# vectors. The first needs the 32 registers of AVX-512, and the second fills 12 of AVX2's 16.
_TILE_HEIGHTS = 4, 1
_TILE_VECTORS = (16, 16, 16, 16), (16, 8), (16,), (8,), (4,), (2,), (1,)
# This many rows of the right operand stay in the processor's cache.
_BLOCK_TERMS = 128


def _emit_product(
    context: CPUContext, builder: ir.IRBuilder, signature: Signature, arguments: list[ir.Value]
) -> None:
    addend, left, right, out = (context.make_array(MATRIX)(context, builder, a) for a in arguments)
    n_rows, n_columns = cgutils.unpack_tuple(builder, out.shape)
    n_terms, index = builder.extract_value(right.shape, 0), cgutils.intp_t
    is_broadcast = builder.icmp_signed("==", builder.extract_value(addend.shape, 0), index(1))

    def get_pointer(matrix: object, row: ir.Value, column: ir.Value, width: int) -> ir.Value:
        pointer = cgutils.get_item_pointer(context, builder, MATRIX, matrix, [row, column])
        return builder.bitcast(pointer, ir.VectorType(ir.FloatType(), width).as_pointer())

    def emit_tile(row: ir.Value, column: ir.Value, height: int, widths: tuple[int, ...]) -> None:
        rows = [builder.add(row, index(i)) for i in range(height)]
        columns = [builder.add(column, index(j)) for j in accumulate(widths[:-1], initial=0)]
        cells = [(i, j, width) for i in rows for j, width in zip(columns, widths, strict=True)]
        sums = []
        for i, j, width in cells:
            pointer = get_pointer(addend, builder.select(is_broadcast, index(0), i), j, width)
            sums.append(cgutils.alloca_once_value(builder, builder.load(pointer, align=4)))
        with cgutils.for_range(builder, n_terms) as loop:
            for (i, j, width), total in zip(cells, sums, strict=True):
                scalar = builder.load(get_pointer(left, i, loop.index, 1), align=4)
                zeros = ir.VectorType(cgutils.int32_t, width)(None)
                vector = builder.load(get_pointer(right, loop.index, j, width), align=4)
                factor = builder.shuffle_vector(scalar, scalar, zeros)
                term = builder.fmul(factor, vector, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        for cell, total in zip(cells, sums, strict=True):
            builder.store(builder.load(total), get_pointer(out, *cell), align=4)

    def split_range(stop: ir.Value, steps: list[int]) -> list[tuple[ir.Value, ...]]:
        """Cover `range(stop)` with a range of each of the decreasing steps."""
        ranges, start = [], index(0)
        for step in map(index, steps):
            end = builder.sub(stop, builder.urem(builder.sub(stop, start), step))
            ranges.append((start, end, step))
            start = end
        return ranges

    has_avx512 = "+avx512f" in context.codegen().magic_tuple()[2]
    tiles = _TILE_VECTORS[0 if has_avx512 else 1 :]
    column_ranges = split_range(n_columns, [sum(widths) for widths in tiles])
    for height, rows in zip(_TILE_HEIGHTS, split_range(n_rows, [*_TILE_HEIGHTS]), strict=True):
        with cgutils.for_range_slice(builder, *rows) as (row, _):
            for widths, columns in zip(tiles, column_ranges, strict=True):
                with cgutils.for_range_slice(builder, *columns) as (column, _):
                    emit_tile(row, column, height, widths)


def _type_product(
    context: object, addend: types.Type, left: types.Type, right: types.Type, out: types.Type
) -> tuple[Signature, object]:
    return _SIGNATURE, _emit_product


_multiply_tiles = cast(Callable[..., None], intrinsic(_type_product))


@partial(compile_kernel, signature=_SIGNATURE, _nrt=False)
def add_product(addend: np.ndarray, left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with the leading rows and columns of `addend + left @ right`.

    `addend` may be `out`, or a single row. Only the rows of `left` need not be contiguous.
    """
    for first in range(0, len(right), _BLOCK_TERMS):
        last = first + _BLOCK_TERMS
        _multiply_tiles(out if first else addend, left[:, first:last], right[first:last], out)
