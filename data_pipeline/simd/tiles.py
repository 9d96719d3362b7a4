"""Machine code for one panel of a matrix product, generated for this processor's vector width."""

from itertools import product
from typing import Any
from zlib import crc32

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from data_pipeline.simd.floats import FEATURES, HAS_BFLOAT16, HAS_BYTE_DOTS, LANES, emit_fetch, spread

#: Without VNNI, so many steps of four bytes are summed in 16 bits before they are widened.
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

    A register that would pass the last column is pulled back inside the matrix, so it repeats some work
    but never touches memory beyond it.
    """

    def __init__(
        self, builder: ir.IRBuilder, arrays: list[Any], corner: Any, size: Any, register: Any
    ) -> None:
        self.builder = builder
        self.register = register
        self.out, self.a, self.b = arrays
        width = builder.extract_value(self.out.shape, 1)
        self.rows = [builder.add(corner[0], _INDEX(row)) for row in range(size[0])]
        self.columns = self._clamped(corner[1], register.count, size[1], width)
        self.cells = [self._pointer(self.out, *cell, register) for cell in product(self.rows, self.columns)]
        self.sums = [cgutils.alloca_once_value(builder, register(None)) for _ in self.cells]
        self.depth = builder.extract_value(self.a.shape, 1)

    def operands(self, step: Any) -> Any:
        """Each cell's number, its row's value of `a` in every lane, and its columns' values of `b`."""
        builder, register = self.builder, self.register

        def of_row(row: Any) -> Any:
            value = builder.load(self._pointer(self.a, row, step, register.element))
            return spread(builder, value, register.count)

        def of_column(column: Any) -> Any:
            return builder.load(self._pointer(self.b, step, column, register), align=4)

        # The shorter side stays in registers while the longer one passes.
        width = len(self.columns)
        if len(self.rows) < width:
            held = list(enumerate(map(of_row, self.rows)))
            for column, weights in enumerate(map(of_column, self.columns)):
                yield from ((row * width + column, (value, weights)) for row, value in held)
        else:
            held = list(enumerate(map(of_column, self.columns)))
            for row, value in enumerate(map(of_row, self.rows)):
                yield from ((row * width + column, (value, weights)) for column, weights in held)

    def _pointer(self, array: Any, row: Any, column: Any, kind: ir.Type) -> Any:
        builder = self.builder
        row_bytes, column_bytes = cgutils.unpack_tuple(builder, array.strides)
        if array is not self.a or self.register.element != ir.FloatType():  # only that may be transposed
            column_bytes = _INDEX(4)
        offset = builder.add(builder.mul(row, row_bytes), builder.mul(column, column_bytes))
        start = builder.bitcast(array.data, cgutils.voidptr_t)
        return builder.bitcast(builder.gep(start, [offset]), kind.as_pointer())

    def _clamped(self, start: Any, step: int, count: int, end: Any) -> list[Any]:
        builder = self.builder
        last = builder.sub(end, _INDEX(step))
        places = [builder.add(start, _INDEX(step * i)) for i in range(count)]
        return [builder.select(builder.icmp_signed("<", place, last), place, last) for place in places]


def float_panel(rows: int, vectors: int, lanes: int = LANES) -> Any:
    """Make `panel(out, a, b, left, more)`, which fills `vectors` registers of `out` from column `left` on.

    `a` and `b` hold float32, or both hold pairs of bfloat16 if the type of `a` is uint32. `more` says whether
    to add to `out`, and then gives two pairs of an address and a stride to prefetch by.
    """
    return _panel(_sum_floats, (rows, vectors), ir.VectorType(ir.FloatType(), lanes))


def byte_panel(rows: int, vectors: int) -> Any:
    """As `float_panel`. Each int32 of `a` is four bytes from 0 to 127, and each of `b` four signed ones."""
    return _panel(_sum_fours if HAS_BYTE_DOTS else _sum_bytes, (rows, vectors), _integers(32, LANES))


def _panel(emit: Any, size: tuple[int, int], register: ir.VectorType) -> Any:
    def generate(context: Any, caller: ir.IRBuilder, signature: Any, values: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        # Named by all that shapes it, so that one copy serves every caller.
        name = f"panel_{size[0]}x{size[1]}x{register.count}_{crc32(str(signature).encode()):x}"
        function = cgutils.get_or_insert_function(caller.module, kind, name)
        caller.call(function, values)
        if function.blocks:
            return
        # A tile needs every register, so it must not share them with its caller's variables.
        function.attributes.add("noinline")
        function.linkage = "linkonce_odr"
        builder = ir.IRBuilder(function.append_basic_block())
        arrays = [context.make_array(signature.args[i])(context, builder, function.args[i]) for i in range(3)]
        height = builder.extract_value(arrays[0].shape, 0)
        more = cgutils.unpack_tuple(builder, function.args[4])
        whole, rest = builder.sdiv(height, _INDEX(size[0])), builder.srem(height, _INDEX(size[0]))

        def emit_tile(number: Any, rows: int) -> None:
            corner = builder.mul(number, _INDEX(size[0])), function.args[3]
            tile = _Tile(builder, arrays, corner, (rows, size[1]), register)
            emit(builder, tile, signature.args[1].dtype, number, *more)
            for total, cell in zip(tile.sums, tile.cells, strict=True):
                builder.store(builder.load(total), cell, align=4)

        with cgutils.for_range(builder, whole) as loop:
            emit_tile(loop.index, size[0])
        for rows in range(1, size[0]):
            with builder.if_then(builder.icmp_signed("==", rest, _INDEX(rows))):
                emit_tile(whole, rows)
        builder.ret_void()

    @intrinsic
    def panel(_: Any, out: Any, a: Any, b: Any, left: Any, more: Any) -> Any:
        return numba.void(out, a, b, numba.int64, more), generate

    return panel


def _sum_floats(
    builder: ir.IRBuilder, tile: _Tile, held: Any, number: Any, accumulate: Any, *walks: Any
) -> None:
    add_product = _add_product if held == numba.float32 else _add_pair_products
    earlier = builder.mul(number, tile.depth)
    with cgutils.for_range(builder, tile.depth) as loop:
        for cell, operands in tile.operands(loop.index):
            builder.store(add_product(builder, builder.load(tile.sums[cell]), *operands), tile.sums[cell])
        for address, stride in (cgutils.unpack_tuple(builder, walk) for walk in walks):
            soon = builder.add(address, builder.mul(builder.add(earlier, loop.index), stride))
            emit_fetch(builder, builder.inttoptr(soon, cgutils.voidptr_t), level=2)
        body = builder.block
    _keep_rolled(body.terminator)
    with builder.if_then(accumulate):
        for total, cell in zip(tile.sums, tile.cells, strict=True):
            builder.store(builder.fadd(builder.load(total), builder.load(cell, align=4)), total)


def _add_product(builder: ir.IRBuilder, total: Any, left: Any, right: Any) -> Any:
    return builder.fadd(total, builder.fmul(left, right, flags=["contract"]), flags=["contract"])


def _add_pair_products(builder: ir.IRBuilder, total: Any, left: Any, right: Any) -> Any:
    """Add both products of each lane's bfloat16 numbers: in one instruction, or as its manual spells out."""
    bits = _integers(32, total.type.count)
    pairs = [builder.bitcast(operand, bits) for operand in (left, right)]
    if HAS_BFLOAT16 and bits.count == LANES:
        kind = ir.FunctionType(total.type, [total.type, bits, bits])
        instruction = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx512bf16.dpbf16ps.512")
        return builder.call(instruction, [total, *pairs])
    for select, by in ((builder.and_, -0x10000), (builder.shl, 16)):
        total = _add_product(
            builder, total, *(builder.bitcast(select(one, bits(by)), total.type) for one in pairs)
        )
    return total


def _sum_fours(builder: ir.IRBuilder, tile: _Tile, *_: Any) -> None:
    """The same integers as `_sum_bytes`, with one instruction for each four products and their sum."""
    kind = ir.FunctionType(tile.register, [tile.register] * 3)
    dot = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx512.vpdpbusd.512")
    with cgutils.for_range(builder, tile.depth) as loop:
        for cell, operands in tile.operands(loop.index):
            builder.store(builder.call(dot, [builder.load(tile.sums[cell]), *operands]), tile.sums[cell])
        body = builder.block
    _keep_rolled(body.terminator)


def _sum_bytes(builder: ir.IRBuilder, tile: _Tile, *_: Any) -> None:
    ones = _integers(16, 2 * LANES)(1)
    with cgutils.for_range_slice(builder, _INDEX(0), tile.depth, _INDEX(BYTE_STEPS)) as (first, __):
        shorts = [ones.type(None) for _ in tile.sums]
        for step in range(BYTE_STEPS):
            for cell, operands in tile.operands(builder.add(first, _INDEX(step))):
                shorts[cell] = builder.add(shorts[cell], _pair_products(builder, operands, 8))
        for total, short in zip(tile.sums, shorts, strict=True):
            builder.store(builder.add(builder.load(total), _pair_products(builder, (short, ones), 16)), total)


def _keep_rolled(branch: Any) -> None:
    """Unrolled, a tile's loop needs more registers for its addresses than there are."""
    module = branch.module
    loop = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = loop, module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.disable")])
    branch.set_metadata("llvm.loop", loop)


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
