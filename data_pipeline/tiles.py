"""Machine code for one tile of a matrix product, generated for this processor's vector width."""

from itertools import product
from typing import Any

import numba
from llvmlite import binding, ir
from numba.core import cgutils
from numba.extending import intrinsic

_CHOSEN = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
FEATURES = binding.get_host_cpu_features().flatten() if _CHOSEN is None else _CHOSEN
LANES = 16 if "+avx512bw" in FEATURES else 8
# As many rows as leave room for their sums in the 16 vector registers of AVX2.
FLOAT_ROWS, BYTE_ROWS = 4, 2
#: Steps of four bytes that are summed in 16 bits before they are widened.
BYTE_STEPS = 4
_INDEX = ir.IntType(64)
_X86 = {
    (8, 8): "avx2.pmadd.ub.sw",
    (8, 16): "avx2.pmadd.wd",
    (16, 8): "avx512.pmaddubs.w.512",
    (16, 16): "avx512.pmaddw.d.512",
}


class _Tile:
    """Some rows by some registers of `out = a @ b`.

    A tile that would pass the last row or column is pulled back inside the matrix, so it repeats some
    work but never touches memory beyond it.
    """

    def __init__(
        self, builder: ir.IRBuilder, arrays: list[Any], corner: Any, size: Any, register: Any
    ) -> None:
        self.builder, self.register = builder, register
        self.out, self.a, self.b = arrays
        height, width = cgutils.unpack_tuple(builder, self.out.shape)
        self.rows = self._clamped(corner[0], 1, size[0], height)
        self.columns = self._clamped(corner[1], register.count, size[1], width)
        self.cells = [self._pointer(self.out, *cell, register) for cell in product(self.rows, self.columns)]
        self.depth = builder.extract_value(self.a.shape, 1)

    def operands(self, step: Any) -> Any:
        """For each cell, its row's value of `a` in every lane, and its columns' values of `b`."""
        builder, register = self.builder, self.register
        weights = [
            builder.load(self._pointer(self.b, step, left, register), align=4) for left in self.columns
        ]
        for row in self.rows:
            value = builder.load(self._pointer(self.a, row, step, register.element))
            first = builder.insert_element(register(None), value, _INDEX(0))
            spread = builder.shuffle_vector(first, first, _integers(32, register.count)(None))
            yield from ((spread, weight) for weight in weights)

    def _pointer(self, array: Any, row: Any, column: Any, kind: ir.Type) -> Any:
        builder = self.builder
        row_bytes, column_bytes = cgutils.unpack_tuple(builder, array.strides)
        if self.register.element != ir.FloatType():  # only floats are ever read transposed
            column_bytes = _INDEX(4)
        offset = builder.add(builder.mul(row, row_bytes), builder.mul(column, column_bytes))
        start = builder.bitcast(array.data, cgutils.voidptr_t)
        return builder.bitcast(builder.gep(start, [offset]), kind.as_pointer())

    def _clamped(self, start: Any, step: int, count: int, end: Any) -> list[Any]:
        builder = self.builder
        last = builder.sub(end, _INDEX(step))
        places = [builder.add(start, _INDEX(step * i)) for i in range(count)]
        return [builder.select(builder.icmp_signed("<", place, last), place, last) for place in places]


def float_tile(vectors: int, lanes: int = LANES) -> Any:
    return _intrinsic(_sum_floats, (FLOAT_ROWS, vectors), ir.VectorType(ir.FloatType(), lanes))


def byte_tile(vectors: int) -> Any:
    """Each int32 of `a` is four bytes from 0 to 127, and each of `b` four signed ones."""
    return _intrinsic(_sum_bytes, (BYTE_ROWS, vectors), _integers(32, LANES))


def _intrinsic(emit: Any, size: tuple[int, int], register: ir.VectorType) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        arrays = [context.make_array(signature.args[i])(context, builder, values[i]) for i in range(3)]
        emit(builder, _Tile(builder, arrays, values[3:5], size, register), values[5])

    @intrinsic
    def tile(_: Any, out: Any, a: Any, b: Any, top: Any, left: Any, accumulate: Any) -> Any:
        return numba.void(out, a, b, numba.int64, numba.int64, numba.boolean), generate

    return tile


def _sums(builder: ir.IRBuilder, tile: _Tile, accumulate: Any) -> list[Any]:
    sums = [cgutils.alloca_once_value(builder, tile.register(None)) for _ in tile.cells]
    with builder.if_then(accumulate):
        _copy(builder, tile.cells, sums)
    return sums


def _copy(builder: ir.IRBuilder, sources: list[Any], targets: list[Any]) -> None:
    for source, target in zip(sources, targets, strict=True):
        builder.store(builder.load(source, align=4), target, align=4)


def _sum_floats(builder: ir.IRBuilder, tile: _Tile, accumulate: Any) -> None:
    sums = _sums(builder, tile, accumulate)
    with cgutils.for_range(builder, tile.depth) as loop:
        for total, operands in zip(sums, tile.operands(loop.index), strict=True):
            term = builder.fmul(*operands, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
    _copy(builder, sums, tile.cells)


def _sum_bytes(builder: ir.IRBuilder, tile: _Tile, accumulate: Any) -> None:
    sums, ones = _sums(builder, tile, accumulate), _integers(16, 2 * LANES)(1)
    with cgutils.for_range_slice(builder, _INDEX(0), tile.depth, _INDEX(BYTE_STEPS)) as (first, _):
        shorts = [ones.type(None) for _ in sums]
        for step in range(BYTE_STEPS):
            for cell, operands in enumerate(tile.operands(builder.add(first, _INDEX(step)))):
                shorts[cell] = builder.add(shorts[cell], _pair_products(builder, operands, 8))
        for total, short in zip(sums, shorts, strict=True):
            builder.store(builder.add(builder.load(total), _pair_products(builder, (short, ones), 16)), total)
    _copy(builder, sums, tile.cells)


def _pair_products(builder: ir.IRBuilder, operands: Any, bits: int) -> Any:
    """Multiply two registers of small integers, and add neighbours into integers twice as wide."""
    count = 32 * LANES // bits
    left, right = (builder.bitcast(operand, _integers(bits, count)) for operand in operands)
    if "+avx2" in FEATURES:
        kind = ir.FunctionType(_integers(2 * bits, count // 2), [left.type, right.type])
        instruction = cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.{_X86[LANES, bits]}")
        return builder.call(instruction, [left, right])
    wide = _integers(2 * bits, count)
    terms = builder.mul(builder.sext(left, wide), builder.sext(right, wide))
    halves = (_integers(32, count // 2)(list(range(start, count, 2))) for start in range(2))
    return builder.add(*(builder.shuffle_vector(terms, terms, half) for half in halves))


def _integers(bits: int, count: int) -> ir.VectorType:
    return ir.VectorType(ir.IntType(bits), count)
