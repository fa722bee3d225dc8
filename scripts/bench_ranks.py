"""Under mpiexec -n 2: the five workloads on two ranks of one thread, and on one rank of two."""

import time

import numpy as np
from bench import ITERATIONS, start_of
from bench_data import FIVE
from bench_peers import line, shape, timed
from mpi4py import MPI

import dkm

world = MPI.COMM_WORLD


def compare(workload):
    rows = workload.make()
    options = {"init": start_of(rows, workload.k), "max_iter": ITERATIONS, "tol": 0}
    own, spread = np.array_split(rows, world.size)[world.rank], []
    for _ in range(5):
        world.Barrier()
        begun = time.perf_counter()
        model = dkm.KMeans(workload.k, n_threads=1, **options).fit(own, comm=world)
        spread.append(world.allreduce(time.perf_counter() - begun, MPI.MAX))
    if world.rank == 0:
        seconds, alone = timed(lambda: dkm.KMeans(workload.k, n_threads=2, **options).fit(rows), budget=60)
        assert alone.inertia_ == model.inertia_
        line(shape(workload, rows), f"{seconds:.3g}", f"{min(spread):.3g} ({min(spread) / seconds - 1:+.0%})")
    done = world.Ibarrier()
    while not done.Test():  # a blocking wait would spin on the core that rank 0 needs
        time.sleep(0.01)


for each in FIVE:
    compare(each)
