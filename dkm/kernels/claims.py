"""How the threads of a kernel divide its rows.

Each has a share, the same on every pass, so that what it wrote is still in its own caches. It takes that a
run at a time, and then helps with the others, so a slow thread delays nobody. Runs come in no fixed order.
"""

from typing import Any

from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model

from dkm.kernels.emit import Emitter, word
from dkm.kernels.team import TURN


class _Claims(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("Claims", types.UniTuple(types.int64, 2))


@register_model(_Claims)
class _ClaimsModel(models.StructModel):
    def __init__(self, manager: Any, kind: _Claims) -> None:
        pointers = [(name, types.CPointer(types.int64)) for name in ("turn", "finished")]
        super().__init__(manager, kind, [*pointers, ("count", types.int64), ("run", types.int64)])


@word(lambda turn, count, run: _Claims())
def claims(e: Emitter, turn: Any, count: Any, run: Any) -> Any:
    """The (first, last) of each run below `count` that this thread takes."""
    line = e.context.make_array(e.types[0])(e.context, e.ir, turn).data
    return cgutils.pack_struct(e.ir, (line, cgutils.alloca_once_value(e.ir, run.type(0)), count, run))


@lower_builtin("iternext", _Claims)
@iternext_impl(RefType.UNTRACKED)
def _next_run(context: Any, ir: Any, signature: Any, args: Any, result: Any) -> None:
    line, finished, count, run = cgutils.unpack_tuple(ir, args[0], 4)
    own, shares = (ir.load(ir.gep(line, [run.type(i)])) for i in (1, 2))
    size = ir.mul(ir.add(ir.sdiv(ir.sub(count, run.type(1)), ir.mul(run, shares)), run.type(1)), run)
    attempt, done = ir.append_basic_block(), ir.append_basic_block()
    ir.branch(attempt)
    ir.position_at_end(attempt)
    share = ir.srem(ir.add(own, ir.load(finished)), shares)
    taken = ir.atomic_rmw("add", ir.gep(line, [ir.mul(ir.sub(share, own), run.type(TURN))]), run, "monotonic")
    first = ir.add(ir.mul(share, size), taken)
    is_valid = ir.and_(ir.icmp_signed("<", taken, size), ir.icmp_signed("<", first, count))
    ir.store(ir.add(ir.load(finished), ir.zext(ir.not_(is_valid), run.type)), finished)
    ir.cbranch(ir.or_(is_valid, ir.icmp_signed("==", ir.load(finished), shares)), done, attempt)
    ir.position_at_end(done)
    result.set_valid(is_valid)
    last = ir.add(first, run)
    result.yield_(cgutils.pack_array(ir, (first, ir.select(ir.icmp_signed("<", last, count), last, count))))
