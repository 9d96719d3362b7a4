"""Machine code for what numba does badly or not at all: short rows, transposing, and borrowed memory."""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

#: Floats in a register. Rows are short, so wider ones would gain nothing.
WIDTH = 8
_REGISTER = ir.VectorType(ir.FloatType(), WIDTH)
_INDEX = ir.IntType(64)


def _at(builder: ir.IRBuilder, start: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(start, [offset]), _REGISTER.as_pointer())


def _shuffled(builder: ir.IRBuilder, first: Any, second: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), WIDTH)(places))


def _blend(_: Any, target: Any, source: Any, size: Any, scale: Any, accumulate: Any) -> Any:
    """`blend` for WIDTH values or more. The last register overlaps the one before, so it is read first."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        to, of = (context.make_array(signature.args[i])(context, builder, values[i]).data for i in range(2))
        first = builder.insert_element(_REGISTER(None), values[3], _INDEX(0))
        factor, last = _shuffled(builder, first, first, [0] * WIDTH), builder.sub(values[2], _INDEX(WIDTH))

        def result(place: Any, adding: bool) -> Any:
            term = builder.fmul(builder.load(_at(builder, of, place), align=4), factor, flags=["contract"])
            if adding:
                return builder.fadd(builder.load(_at(builder, to, place), align=4), term, flags=["contract"])
            return term

        with builder.if_else(values[4]) as branches:
            for branch, adding in zip(branches, (True, False), strict=True):
                with branch:
                    tail = result(last, adding)
                    with cgutils.for_range_slice(builder, _INDEX(0), last, _INDEX(WIDTH)) as (place, _):
                        builder.store(result(place, adding), _at(builder, to, place), align=4)
                    builder.store(tail, _at(builder, to, last), align=4)

    return numba.void(target, source, numba.int64, numba.float32, numba.boolean), generate


def _transpose(_: Any, out: Any, matrix: Any, top: Any, left: Any) -> Any:
    """Transpose into `out` the square of WIDTH rows and columns that starts at `matrix[top, left]`."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        def rows(which: int, top: Any, left: Any) -> list[Any]:
            array = context.make_array(signature.args[which])(context, builder, values[which])
            stride = builder.ashr(builder.extract_value(array.strides, 0), _INDEX(2))
            starts = (builder.mul(builder.add(top, _INDEX(row)), stride) for row in range(WIDTH))
            return [_at(builder, array.data, builder.add(start, left)) for start in starts]

        square = [builder.load(row, align=4) for row in rows(1, values[2], values[3])]
        for bit in (1, 2, 4):  # swap this bit of the row's number with that of the column's
            lower = [column + (WIDTH - bit) * bool(column & bit) for column in range(WIDTH)]
            square = [
                _shuffled(builder, square[row & ~bit], square[row | bit], [i + (row & bit) for i in lower])
                for row in range(WIDTH)
            ]
        for register, row in zip(square, rows(0, values[3], values[2]), strict=True):
            builder.store(register, row, align=4)

    return numba.void(out, matrix, numba.int64, numba.int64), generate


def _matrix(_: Any, address: Any, rows: Any, columns: Any) -> Any:
    """The float32 matrix at an address. `numba.carray` does this only where arrays are counted."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        array, size = context.make_array(signature.return_type)(context, builder), _INDEX(4)
        start = builder.inttoptr(values[0], ir.FloatType().as_pointer())
        strides = [builder.mul(values[2], size), size]
        layout = {"shape": values[1:], "strides": strides, "itemsize": size}
        context.populate_array(array, data=start, meminfo=None, **layout)
        return array._getvalue()

    return numba.float32[:, ::1](numba.int64, numba.int64, numba.int64), generate


blend_registers: Any = intrinsic(_blend)
transpose_square: Any = intrinsic(_transpose)
matrix_at: Any = intrinsic(_matrix)
