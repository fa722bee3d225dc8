import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra import numpy as arrays

from dkm.comm import wrap
from dkm.errors import InputError

COLLECTIVES = {
    "sum": lambda comm: comm.sum(np.ones(3, np.int64)),
    "max": lambda comm: comm.max(np.ones(3)),
    "gather": lambda comm: comm.gather(1),
    "allgather": lambda comm: comm.allgather(1),
    "broadcast": lambda comm: comm.broadcast(1),
    "relay": lambda comm: list(comm.relay([1, 2])),
    "none": lambda comm: None,
}


@settings(max_examples=25)
@given(arrays.arrays(np.int64, arrays.array_shapes(min_dims=0, min_side=0, max_side=40)))
def test_sum_wraps_like_int64(comm, world, base):
    with np.errstate(over="ignore"):
        mine = np.asarray(base.T * (comm.rank + 1))
    before = mine.copy()
    total = comm.sum(mine)
    assert total.dtype == np.int64
    np.testing.assert_array_equal(total, np.sum(world.allgather(before), axis=0), strict=True)
    np.testing.assert_array_equal(mine, before)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "i8", "u8", "?"])
def test_max(comm, dtype):
    values = np.eye(comm.size + 1, dtype=dtype)[:, comm.rank]
    np.testing.assert_array_equal(comm.max(values), np.array([1] * comm.size + [0], dtype), strict=True)


def test_objects_arrive_in_rank_order(comm):
    everyone = [{"rank": rank} for rank in range(comm.size)]
    assert comm.allgather({"rank": comm.rank}) == everyone
    assert comm.gather({"rank": comm.rank}) == ([] if comm.rank else everyone)
    assert comm.broadcast({"rank": comm.rank}) == {"rank": 0}


def test_relay_with_an_empty_rank(comm):
    def items(rank):
        return [] if rank == 1 else [None, bytes([rank]) * 300_000, rank]

    expected = [item for rank in range(comm.size) for item in items(rank)]
    assert list(comm.relay(items(comm.rank))) == ([] if comm.rank else expected)


def test_bytes_are_counted(world):
    comm = wrap(world)
    comm.sum(np.zeros(1000, np.int64))
    assert 8000 <= comm.bytes_sent < 8100


@pytest.mark.parametrize("others_are_in", COLLECTIVES)
@pytest.mark.parametrize("culprit", [0, -1])
def test_one_failure_is_raised_everywhere(comm, culprit, others_are_in):
    culprit %= comm.size
    with pytest.raises(InputError, match=f"^rank {culprit} on .*: no such file$"), comm.together():
        with comm.together():
            if comm.rank == culprit:
                raise InputError("no such file")
            COLLECTIVES[others_are_in](comm)
        comm.gather("never")
    assert comm.allgather(comm.rank) == list(range(comm.size))


def test_an_error_found_by_all_names_no_rank(comm):
    with pytest.raises(InputError, match=r"^k is too large$"), comm.together():
        raise InputError("k is too large")


def test_the_lowest_failed_rank_speaks(comm):
    with pytest.raises(InputError, match=r"^rank 1 on .*: site1$"), comm.together():
        if comm.rank:
            raise InputError(f"site{comm.rank}")


def test_foreign_errors_keep_their_type(comm):
    with pytest.raises(ZeroDivisionError) as caught, comm.together():
        comm.gather(1 / (comm.rank - 1))
    assert "rank 1 on" in caught.value.__notes__[0]


def test_an_error_that_cannot_be_pickled(comm):
    class Local(Exception):
        pass

    with pytest.raises(RuntimeError, match="Local: odd"), comm.together():
        if comm.rank == 1:
            raise Local("odd")


@pytest.mark.parametrize("culprit", [0, -1])
def test_either_end_of_a_relay_may_fail(comm, culprit):
    def items():
        yield comm.rank
        if comm.rank == culprit % comm.size != 0:
            raise InputError("truncated")
        yield comm.rank

    with pytest.raises(InputError, match="truncated"), comm.together():
        for item in comm.relay(items()):
            if item == 1 and culprit == 0:
                raise InputError("truncated")


def test_unlike_collectives_are_an_error(comm):
    with pytest.raises(RuntimeError, match="different collectives"), comm.together():
        comm.sum(np.zeros(comm.rank, np.int64))


def test_wrap_refuses_other_things():
    with pytest.raises(InputError, match="mpi4py communicator"):
        wrap("world")
