import numpy as np

from dkm import fitting
from dkm.comm import wrap
from dkm.params import Params
from dkm.passes.points import Points
from dkm.shard import ArrayShard


class Counted:
    """A real communicator that counts the calls made of it."""

    def __init__(self, communicator):
        self.communicator, self.calls = communicator, 0

    def __getattr__(self, name):
        self.calls += 1
        return getattr(self.communicator, name)


def test_an_iteration_is_two_collectives_of_a_size_that_rows_do_not_change(world):
    def cost(rows, iterations):
        comm, values = wrap(world), np.random.default_rng(world.rank).integers(0, 1000, (rows, 3))
        points = Points.of(ArrayShard(values), comm, "none", "euclidean", 1)
        comm.mpi, comm.bytes_sent = Counted(world), 0
        start = np.random.default_rng(0).uniform(0, 1000, (8, 3))
        assert fitting.fit(points, Params(8, init=start, tol=0, max_iter=iterations)).iterations == iterations
        return np.array([comm.mpi.calls, comm.bytes_sent])

    few_rows, many_rows = ((cost(rows, 7) - cost(rows, 2)) / 5 for rows in (1000, 20_000))
    assert few_rows[0] == 2
    assert few_rows.tolist() == many_rows.tolist()
