"""How a word of the vector vocabulary becomes LLVM instructions. lanes.py has the words."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

I32 = ir.IntType(32)


class Lanes(types.Type):
    def __init__(self, element: Any, count: int) -> None:
        self.element, self.count = element, count
        super().__init__(f"Lanes({element}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.element).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


class Emitter:
    """Writes the LLVM instructions of one word of the vocabulary."""

    def __init__(self, context: Any, builder: Any, signature: Any) -> None:
        self.context, self.ir = context, builder
        self.types, self.result = signature.args, signature.return_type

    def llvm(self, numba_type: types.Type) -> Any:
        return self.context.get_value_type(numba_type)

    def call(self, name: str, result: Any, *args: Any) -> Any:
        kind = ir.FunctionType(result, [arg.type for arg in args])
        return self.ir.call(cgutils.get_or_insert_function(self.ir.module, kind, name), args)

    def shuffle(self, a: Any, b: Any, lanes: Any) -> Any:
        lanes = list(lanes)
        return self.ir.shuffle_vector(a, b, ir.VectorType(I32, len(lanes))(lanes))

    def spread(self, value: Any, kind: types.Type, lanes: Lanes) -> Any:
        if isinstance(kind, Lanes):
            return value
        empty = self.llvm(lanes)(ir.Undefined)
        first = self.ir.insert_element(empty, self.context.cast(self.ir, value, kind, lanes.element), I32(0))
        return self.shuffle(first, empty, [0] * lanes.count)

    def address(self, array: Any, index: Any, pointee: Any) -> Any:
        """Of the word's first argument, an array, at its second: an integer or a tuple of them."""
        kind, index_kind = self.types[:2]
        if isinstance(index_kind, types.UniTuple | types.Tuple):
            pairs = list(zip(cgutils.unpack_tuple(self.ir, index), index_kind.types, strict=True))
        else:
            pairs = [(index, index_kind)]
        indices = [self.context.cast(self.ir, value, each, types.intp) for value, each in pairs]
        view = self.context.make_array(kind)(self.context, self.ir, array)
        item = cgutils.get_item_pointer(self.context, self.ir, kind, view, indices)
        return self.ir.bitcast(item, pointee.as_pointer())

    def convert(self, value: Any, source: Any, target: Any) -> Any:
        result = ir.VectorType(self.llvm(target), value.type.count)
        widens = target.bitwidth > source.bitwidth
        if source == target:
            return value
        if is_float(source):
            name = ("fpext" if widens else "fptrunc") if is_float(target) else "fptosi"
        elif is_float(target):
            name = "sitofp" if source.signed else "uitofp"
        else:
            name = ("sext" if source.signed else "zext") if widens else "trunc"
        return getattr(self.ir, name)(value, result)


def word(result: Callable[..., types.Type | None]) -> Callable[[Callable[..., Any]], Any]:
    """Define a word by its result type, a function of the argument types, and by what it emits."""

    def define(emit: Callable[..., Any]) -> Any:
        def name() -> None:
            raise NotImplementedError(f"{emit.__name__} exists only in compiled code")

        name.__name__ = name.__qualname__ = emit.__name__
        attach(name, result, emit, (types.VarArg(types.Any),))
        return name

    return define


def attach(key: Any, result: Callable[..., Any], emit: Callable[..., Any], *patterns: tuple) -> None:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = emit(Emitter(context, builder, signature), *args)
        return context.get_dummy_value() if signature.return_type == types.void else value

    type_callable(key)(lambda _: result)
    for pattern in patterns:
        lower_builtin(key, *pattern)(lower)


def is_float(element: types.Type) -> bool:
    return isinstance(element, types.Float)
