"""The vector vocabulary that the kernels are written in.

A `Lanes` value is a short vector of any element type and count; LLVM lays it over the registers that the
processor has. The usual operators work lane by lane, and spread a scalar over all lanes. Every
floating-point operation rounds as IEEE 754 says and in the order written, on every processor.
"""

import operator
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.np.arrayobj import populate_array

from dkm.kernels.build import FEATURES
from dkm.kernels.emit import I32, Emitter, Lanes, attach, is_float, word

NATIVE = 16 if "avx512bw" in FEATURES else 8  # 32-bit lanes in a register
HAS_BYTE_DOT = "avx512vnni" in FEATURES if NATIVE == 16 else "avxvnni" in FEATURES
HAS_COMPRESS = "avx512vbmi2" in FEATURES

Vector = Any  # a Lanes value, in annotations
# numba compiles a step again for each literal and type of integer, and tests a signed index for wrapping.
signed: Any = np.int64
unsigned: Any = np.uint64
truth: Any = np.bool_


def _lanes_among(*kinds: types.Type) -> Any:
    return next((kind for kind in kinds if isinstance(kind, Lanes)), None)


def _counted(element: types.Type, count: types.Type) -> Lanes | None:
    return Lanes(types.unliteral(element), count.literal_value) if hasattr(count, "literal_value") else None


def _spread_all(e: Emitter, args: tuple, kinds: tuple) -> list[Any]:
    return [e.spread(arg, kind, _lanes_among(*kinds)) for arg, kind in zip(args, kinds, strict=True)]


def _compare(e: Emitter, sign: str, a: Any, b: Any) -> Any:
    compare = e.ir.fcmp_ordered if is_float(_lanes_among(*e.types).element) else e.ir.icmp_signed
    return compare(sign, *_spread_all(e, (a, b), e.types))


def _define_operator(name: str, on_floats: str, on_integers: str = "") -> None:
    def result(a: types.Type, b: types.Type) -> Lanes | None:
        lanes = _lanes_among(a, b)
        return lanes if on_integers or lanes is None else Lanes(types.boolean, lanes.count)

    def emit(e: Emitter, a: Any, b: Any) -> Any:
        if not on_integers:
            return _compare(e, on_floats, a, b)
        instruction = on_floats if is_float(e.result.element) else on_integers
        return getattr(e.ir, instruction)(*_spread_all(e, (a, b), e.types))

    for key in filter(None, (getattr(operator, name), getattr(operator, "i" + name.strip("_"), None))):
        attach(key, result, emit, (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes))


for _operator in [
    *[("add", "fadd", "add"), ("sub", "fsub", "sub"), ("mul", "fmul", "mul"), ("truediv", "fdiv", "sdiv")],
    *[("and_", "and_", "and_"), ("or_", "or_", "or_"), ("rshift", "ashr", "ashr")],
    *[("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">="), ("eq", "=="), ("ne", "!=")],
]:
    _define_operator(*_operator)


@word(lambda array, index, count: _counted(array.dtype, count))
def load(e: Emitter, array: Any, index: Any, count: Any) -> Any:
    return e.ir.load(e.address(array, index, e.llvm(e.result)), align=1)


@word(lambda array, index, lanes: types.void)
def store(e: Emitter, array: Any, index: Any, lanes: Any) -> None:
    """Store lanes of any element type, or a tuple of them one after the other."""
    e.ir.store(lanes, e.address(array, index, lanes.type), align=1)


@word(lambda scalar, count: _counted(scalar, count))
def splat(e: Emitter, scalar: Any, count: Any) -> Any:
    return e.spread(scalar, e.types[0], e.result)


@word(lambda lanes, element: Lanes(element.instance_type, lanes.count))
def cast(e: Emitter, lanes: Any, element: Any) -> Any:
    return e.convert(lanes, e.types[0].element, e.result.element)


def _same_bits(lanes: Lanes, element: Any) -> Lanes:
    size = lanes.count * lanes.element.bitwidth
    return Lanes(element.instance_type, size // element.instance_type.bitwidth)


@word(_same_bits)
def reinterpret(e: Emitter, lanes: Any, element: Any) -> Any:
    return e.ir.bitcast(lanes, e.llvm(e.result))


@word(lambda mask, then, otherwise: _lanes_among(then, otherwise))
def where(e: Emitter, mask: Any, then: Any, otherwise: Any) -> Any:
    return e.ir.select(mask, *_spread_all(e, (then, otherwise), e.types[1:]))


@word(lambda a, b: a)
def minimum(e: Emitter, a: Any, b: Any) -> Any:
    """b where either is NaN."""
    return e.ir.select(_compare(e, "<", a, b), *_spread_all(e, (a, b), e.types))


@word(lambda a, b: a)
def maximum(e: Emitter, a: Any, b: Any) -> Any:
    """b where either is NaN."""
    return e.ir.select(_compare(e, ">", a, b), *_spread_all(e, (a, b), e.types))


def _float_function(name: str, result: Callable[..., types.Type]) -> Any:
    def emit(e: Emitter, *args: Any) -> Any:
        if not isinstance(e.result, Lanes):
            return e.call(f"llvm.{name}.f{e.result.bitwidth}", e.llvm(e.result), *args)
        suffix = f"v{e.result.count}f{e.result.element.bitwidth}"
        return e.call(f"llvm.{name}.{suffix}", e.llvm(e.result), *_spread_all(e, args, e.types))

    return word(result)(emit)


magnitude, floor, sqrt = (_float_function(name, lambda a: a) for name in ("fabs", "floor", "sqrt"))
fused = _float_function("fma", lambda a, b, c: a)  # a * b + c, rounded once on every processor
multiply_add = _float_function("fmuladd", lambda a, b, c: a)  # rounded once or twice: only for screening


def _fold(e: Emitter, lanes: Any, combine: Callable[[Any, Any], Any]) -> Any:
    while (half := lanes.type.count // 2) > 0:
        lanes = combine(e.shuffle(lanes, lanes, range(half)), e.shuffle(lanes, lanes, range(half, 2 * half)))
    return e.ir.extract_element(lanes, I32(0))


@word(lambda lanes: lanes.element)
def total(e: Emitter, lanes: Any) -> Any:
    """The sum of the lanes: the upper half is added to the lower until one is left."""
    return _fold(e, lanes, e.ir.fadd if is_float(e.result) else e.ir.add)


@word(lambda lanes: lanes.element)
def highest(e: Emitter, lanes: Any) -> Any:
    return _fold(e, lanes, lambda a, b: e.ir.select(e.ir.fcmp_ordered(">", a, b), a, b))


@word(lambda mask: types.int64)
def bits(e: Emitter, mask: Any) -> Any:
    """Bit i is set where lane i is true."""
    return e.ir.zext(e.ir.bitcast(mask, ir.IntType(mask.type.count)), ir.IntType(64))


@word(lambda value: types.int64)
def lowest_bit(e: Emitter, value: Any) -> Any:
    return e.ir.cttz(value, cgutils.true_bit)


@word(lambda value: types.int64)
def count_bits(e: Emitter, value: Any) -> Any:
    return e.ir.ctpop(value)


@word(lambda count: types.int64)
def first_bits(e: Emitter, count: Any) -> Any:
    """From 1 to 64 of them set. A shift by all 64 would be undefined."""
    return e.ir.lshr(count.type(-1), e.ir.sub(count.type(64), count))


@word(lambda value: Lanes(types.uint8, 64))
def set_bits(e: Emitter, value: Any) -> Any:
    """Their positions, in the first lanes. It is slow without HAS_COMPRESS."""
    kind, mask = e.llvm(e.result), e.ir.bitcast(value, ir.VectorType(ir.IntType(1), 64))
    return e.call("llvm.experimental.vector.compress.v64i8", kind, kind(list(range(64))), mask, kind(None))


@word(lambda a, b: a)
def add_neighbours(e: Emitter, a: Any, b: Any) -> Any:
    """The sum of each two integer lanes of a, and then of b."""
    return e.ir.add(*(e.shuffle(a, b, range(i, 2 * a.type.count, 2)) for i in (0, 1)))


def _on_bytes(name: str) -> Any:
    def emit(e: Emitter, a: Any, b: Any) -> Any:
        return e.call(f"llvm.{name}.v{e.result.count}i8", a.type, *_spread_all(e, (a, b), e.types))

    return word(lambda a, b: a)(emit)


raised, lowered = _on_bytes("uadd.sat"), _on_bytes("usub.sat")  # unsigned bytes, which stop at 255 and 0


def _by_register(e: Emitter, instruction: str, *args: Any) -> Any:
    name, register = f"llvm.x86.avx512.{instruction}.{32 * NATIVE}", ir.VectorType(I32, NATIVE)
    parts = [
        e.call(name, register, *(e.shuffle(arg, arg, range(first, first + NATIVE)) for arg in args))
        for first in range(0, args[0].type.count, NATIVE)
    ]
    while len(parts) > 1:
        a, b, *parts = parts
        parts.append(e.shuffle(a, b, range(2 * a.type.count)))
    return parts[0]


def _dot_pairs(e: Emitter, sums: Any, a: Any, b: Any) -> Any:
    count = 2 * sums.type.count
    a, b = (
        e.convert(e.ir.bitcast(x, ir.VectorType(ir.IntType(16), count)), types.int16, types.int32)
        for x in (a, b)
    )
    products = e.ir.mul(a, b)
    return e.ir.add(sums, e.ir.add(*(e.shuffle(products, products, range(i, count, 2)) for i in (0, 1))))


def _dot(e: Emitter, sums: Any, a: Any, b: Any, in_bytes: Any) -> Any:
    if not HAS_BYTE_DOT or sums.type.count < NATIVE:
        return _dot_pairs(e, sums, a, b)
    return e.ir.select(in_bytes, *(_by_register(e, name, sums, a, b) for name in ("vpdpbusd", "vpdpwssd")))


@word(lambda sums, a, b, in_bytes: sums)
def dot(e: Emitter, sums: Any, a: Any, b: Any, in_bytes: Any) -> Any:
    """Add to each int32 lane the dot product of two words.

    A word holds two int16, or `in_bytes` (only with HAS_BYTE_DOT) four uint8 in `a` and four int8 in `b`.
    """
    sums, a, b = _spread_all(e, (sums, a, b), e.types[:3])
    return _dot(e, sums, a, b, in_bytes)


def _items(e: Emitter, array: Any, index: Any) -> list[Any]:
    each = e.result.dtype
    first = e.address(array, index, e.llvm(each.element))
    return [e.spread(e.ir.load(e.ir.gep(first, [I32(i)])), each.element, each) for i in range(e.result.count)]


def _several(array: Any, index: Any, count: Any, lanes: Any) -> types.Type | None:
    each = _counted(array.dtype, lanes)
    return each and types.UniTuple(each, count.literal_value)


@word(_several)
def splat_each(e: Emitter, array: Any, index: Any, count: Any, lanes: Any) -> Any:
    """A tuple of `count` items from this index on, each spread over lanes."""
    return cgutils.pack_array(e.ir, _items(e, array, index))


@word(lambda array, index, a, sums, in_bytes: sums)
def dot_each(e: Emitter, array: Any, index: Any, a: Any, sums: Any, in_bytes: Any) -> Any:
    """`dot` for a tuple of sums, where each takes the next item from this index on as its `b`."""
    pairs = zip(cgutils.unpack_tuple(e.ir, sums), _items(e, array, index), strict=True)
    return cgutils.pack_array(e.ir, [_dot(e, own, a, b, in_bytes) for own, b in pairs])


@word(lambda several: several.dtype)
def minimum_of(e: Emitter, several: Any) -> Any:
    """Of a tuple of integer lanes."""
    left = cgutils.unpack_tuple(e.ir, several)
    while len(left) > 1:
        a, b, *left = left
        left.append(e.ir.select(e.ir.icmp_signed("<", a, b), a, b))
    return left[0]


def _interleaving(size: int, side: int) -> list[int]:
    if size == 4:
        return [4 * block + i for block in range(side, NATIVE // 2, 2) for i in range(4)]
    half = [
        2 * side + first + source + i
        for first in range(0, 2, size)
        for source in (0, NATIVE)
        for i in range(size)
    ]
    return [block + lane for block in range(0, NATIVE, 4) for lane in half]


@word(lambda source, rows, first, column, target, lane: types.void)
def transpose(e: Emitter, source: Any, rows: Any, first: Any, column: Any, target: Any, lane: Any) -> None:
    """target[column + j, lane + i] = word column + j of source[rows[first + i]], for i, j below NATIVE.

    Lines that the target lacks are left out.
    """

    def at(position: int, array: Any, *index: Any) -> Any:
        view = e.context.make_array(e.types[position])(e.context, e.ir, array)
        return cgutils.get_item_pointer(e.context, e.ir, e.types[position], view, index)

    vector = ir.VectorType(I32, NATIVE).as_pointer()
    square, item = [], e.ir.mul(column, column.type(32 // e.types[0].dtype.bitwidth))
    for i in range(NATIVE):
        row = e.ir.sext(e.ir.load(at(1, rows, e.ir.add(first, first.type(i)))), first.type)
        square.append(e.ir.load(e.ir.bitcast(at(0, source, row, item), vector), align=1))
    # Interleave words, then pairs, within each 128 bits; then whole 128 bits. Each step is one instruction.
    for apart in (1, 2, 4, 8)[: NATIVE.bit_length() - 1]:
        for i in (i for i in range(NATIVE) if not i & apart):
            a, b = square[i], square[i + apart]
            square[i], square[i + apart] = (
                e.shuffle(a, b, _interleaving(min(apart, 4), side)) for side in (0, 1)
            )
    square = [square[(j & ~3) | (j & 1) << 1 | (j & 2) >> 1] for j in range(NATIVE)]
    lines = e.ir.extract_value(e.context.make_array(e.types[4])(e.context, e.ir, target).shape, 0)
    left = e.ir.sub(lines, column)
    with ExitStack() as conditions:
        for j, line in enumerate(square):
            conditions.enter_context(e.ir.if_then(e.ir.icmp_signed("<", column.type(j), left)))
            place = at(4, target, e.ir.add(column, column.type(j)), lane)
            e.ir.store(line, e.ir.bitcast(place, vector), align=1)


@word(lambda element, count: element.instance_type[::1] if hasattr(count, "literal_value") else None)
def on_stack(e: Emitter, element: Any, count: Any) -> Any:
    """An array that lasts until the kernel returns."""
    array, item = e.context.make_array(e.result)(e.context, e.ir), count.type(e.result.dtype.bitwidth // 8)
    data = cgutils.alloca_once(e.ir, e.llvm(e.result.dtype), e.types[1].literal_value)
    data.align = 64
    populate_array(array, data, [count], [item], item, None)
    return array._getvalue()


@word(lambda array, index: types.void)
def prefetch(e: Emitter, array: Any, index: Any) -> None:
    e.call("llvm.prefetch.p0", ir.VoidType(), e.address(array, index, ir.IntType(8)), I32(0), I32(3), I32(1))
