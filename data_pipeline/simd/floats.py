"""A register of floats as a numba type, with arithmetic.

numba vectorises long loops itself. On a row of fifty numbers its checks cost more than the work.
"""

import operator
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from data_pipeline.simd.compiling import TARGET

FEATURES = TARGET[2]
#: The floats in a register.
LANES = 16 if "+avx512bw" in FEATURES else 8
HAS_BFLOAT16 = LANES == 16 and "+avx512bf16" in FEATURES
HAS_BYTE_DOTS = LANES == 16 and "+avx512vnni" in FEATURES
_REGISTER = ir.VectorType(ir.FloatType(), LANES)
_INDEX = ir.IntType(64)


class Floats(numba.types.Type):
    """The type of a register. Its LANES places are its lanes."""

    def __init__(self) -> None:
        super().__init__("Floats")


_FLOATS = Floats()
register_model(Floats)(lambda manager, kind: models.PrimitiveModel(manager, kind, _REGISTER))


def spread(builder: ir.IRBuilder, value: Any, lanes: int = LANES) -> Any:
    """Emit a register with the value in every lane."""
    if isinstance(value.type, ir.VectorType):
        return value
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), lanes)(None))


def _define(operation: Any, instruction: str) -> None:
    pairs = (_FLOATS, _FLOATS), (_FLOATS, numba.float32), (numba.float32, _FLOATS)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*(spread(builder, one) for one in values), flags=["contract"])

    type_callable(operation)(lambda _: lambda left, right: _FLOATS if (left, right) in pairs else None)
    for pair in pairs:
        lower_builtin(operation, *pair)(generate)


for _name in ("add", "sub", "mul", "truediv"):
    _define(getattr(operator, _name), "f" + _name.removeprefix("true"))


def _pointer(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
    matrix = context.make_array(signature.args[0])(context, builder, values[0])
    row = builder.mul(values[1], builder.extract_value(matrix.strides, 0))
    start = builder.bitcast(builder.gep(matrix.data, [values[2]]), cgutils.voidptr_t)
    return builder.bitcast(builder.gep(start, [row]), _REGISTER.as_pointer())


def _load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """The register that starts at `matrix[row, column]`. Rows must be contiguous; no bound is checked."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, values), align=4)

    return _FLOATS(matrix, numba.int64, numba.int64), generate


def _store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        builder.store(values[3], _pointer(context, builder, signature, values), align=4)

    return numba.void(matrix, numba.int64, numba.int64, _FLOATS), generate


def _leading(_: Any, value: Any, count: Any) -> Any:
    """The first `count` lanes, and zeros."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        places = ir.VectorType(ir.IntType(32), LANES)(list(range(LANES)))
        kept = builder.icmp_signed("<", places, spread(builder, values[1]))
        return builder.select(kept, values[0], _REGISTER(None))

    return _FLOATS(_FLOATS, numba.int32), generate


def _clamped(_: Any, value: Any, limit: Any) -> Any:
    """A number or a register, kept within ±limit. NaN stays NaN."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        result, most = values
        for beyond, bound in ((">", most), ("<", builder.fneg(most))):
            bound = spread(builder, bound) if value == _FLOATS else bound
            result = builder.select(builder.fcmp_ordered(beyond, result, bound), bound, result)
        return result

    kind = _FLOATS if value == _FLOATS else numba.float32
    return kind(kind, numba.float32), generate


def _larger(_: Any, left: Any, right: Any) -> Any:
    """The larger value in each lane. `right` may be one number, and is taken where either is NaN."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        first, second = (spread(builder, one) for one in values)
        return builder.select(builder.fcmp_ordered(">", first, second), first, second)

    return _FLOATS(_FLOATS, _FLOATS if right == _FLOATS else numba.float32), generate


def _across(_: Any, value: Any) -> Any:
    """The sum of a register's lanes, by halves."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        (total,) = values
        while count := total.type.count // 2:
            places = (ir.VectorType(ir.IntType(32), count)(list(range(at, at + count))) for at in (0, count))
            total = builder.fadd(*(builder.shuffle_vector(total, total, half) for half in places))
        return builder.extract_element(total, _INDEX(0))

    return numba.float32(_FLOATS), generate


def _positive_lanes(_: Any, value: Any) -> Any:
    """A bit for each lane, which is set if the lane is above zero or NaN."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        is_above = builder.fcmp_unordered(">", values[0], _REGISTER(None))
        return builder.zext(builder.bitcast(is_above, ir.IntType(LANES)), _INDEX)

    return numba.uint64(_FLOATS), generate


def _lowest_bit(_: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set."""
    return numba.int64(numba.uint64), lambda _, builder, __, values: builder.cttz(
        values[0], cgutils.false_bit
    )


def _from_integers(_: Any, value: Any) -> Any:
    """A register that was loaded from an int32 matrix, converted to floats."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        return builder.sitofp(builder.bitcast(values[0], ir.VectorType(ir.IntType(32), LANES)), _REGISTER)

    return _FLOATS(_FLOATS), generate


def _paired(_: Any, low: Any, high: Any) -> Any:
    """Two registers rounded to bfloat16, with ties away from zero, and packed as the halves of each lane."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        bits = ir.VectorType(ir.IntType(32), LANES)
        low, high = (builder.add(builder.bitcast(one, bits), bits(0x8000)) for one in values)
        both = builder.or_(builder.lshr(low, bits(16)), builder.and_(high, bits(-0x10000)))
        return builder.bitcast(both, _REGISTER)

    return _FLOATS(_FLOATS, _FLOATS), generate


def _unpaired(_: Any, value: Any) -> Any:
    """The two registers that `paired` packed."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        both = builder.bitcast(values[0], bits := ir.VectorType(ir.IntType(32), LANES))
        halves = builder.shl(both, bits(16)), builder.and_(both, bits(-0x10000))
        return cgutils.pack_array(builder, [builder.bitcast(half, _REGISTER) for half in halves])

    return numba.types.UniTuple(_FLOATS, 2)(_FLOATS), generate


def emit_fetch(builder: ir.IRBuilder, address: Any, level: int) -> None:
    """A hint to bring an address into the first or second level of cache. No address is an error."""
    word = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
    hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(hint, [address, word(0), word(4 - level), word(1)])


def _fetch(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        emit_fetch(
            builder, builder.bitcast(_pointer(context, builder, signature, values), cgutils.voidptr_t), 1
        )

    return numba.void(matrix, numba.int64, numba.int64), generate


def _stream(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """`store`, bypassing the caches, for what is read much later. The place must be aligned to a register."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        stored = builder.store(values[3], _pointer(context, builder, signature, values), align=4 * LANES)
        if LANES == 16:  # part of a cache line would be slow to write that way
            stored.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))

    return numba.void(matrix, numba.int64, numba.int64, _FLOATS), generate


fetch: Any = intrinsic(_fetch)
stream: Any = intrinsic(_stream)
load: Any = intrinsic(_load)
store: Any = intrinsic(_store)
leading: Any = intrinsic(_leading)
larger: Any = intrinsic(_larger)
across: Any = intrinsic(_across)
positive_lanes: Any = intrinsic(_positive_lanes)
lowest_bit: Any = intrinsic(_lowest_bit)
from_integers: Any = intrinsic(_from_integers)
paired: Any = intrinsic(_paired)
unpaired: Any = intrinsic(_unpaired)
clamped: Any = intrinsic(_clamped)
