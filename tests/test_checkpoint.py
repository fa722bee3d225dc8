import signal

import numpy as np
import pytest
from jobs import NOISE_FIT, bits, fault, noise, the_message, write_rows
from testbeds.lan import wait_for

from dkm import fitting
from dkm.comm import Comm
from dkm.errors import Stopped
from dkm.io.checkpoint import checkpointing, identity
from dkm.journal import Journal
from dkm.params import ALGORITHMS, Params
from dkm.passes.points import Points
from dkm.shard import ArrayShard

FIT = ("fit", "rows.h5", *NOISE_FIT, "-o", "run.h5")
NEVER_AGAIN = "* iterating 1 raise InputError('started afresh')"


@pytest.fixture
def undisturbed(tmp_path):
    write_rows(tmp_path / "rows.h5", noise())
    return fitting.fit(points(noise()), Params(12, normalize="zscore", init="random", tol=0))


def points(rows, weights=None):
    return Points.of(ArrayShard(rows, weights), Comm(), "zscore", "euclidean", 1)


def assert_finished(folder, fit):
    expected = (fit.model.centres, fit.labels, fit.sizes, fit.history)
    assert bits(folder / "run.h5") == (*(array.tobytes() for array in expected), fit.inertia)
    assert sorted(path.name for path in folder.iterdir()) == ["rows.h5", "run.h5"]


@pytest.mark.parametrize(("name", "who", "before", "after"), [("SIGTERM", 0, 1, 3), ("SIGUSR1", 2, 3, 1)])
def test_a_signal_saves_and_other_ranks_resume(dkm, tmp_path, undisturbed, name, who, before, after):
    done = dkm(*FIT, "-n", before, env=fault(f"{who} iterating 5 kill('{name}')"), status=75)
    (checkpoint,) = tmp_path.glob("run.*")
    assert f"stopped by {name}, and saved {checkpoint.name}" in the_message(done)
    dkm(*FIT, "-n", after, env=fault(NEVER_AGAIN))
    assert_finished(tmp_path, undisturbed)


def test_ctrl_c_reaches_the_ranks(dkm, tmp_path, undisturbed):
    job = dkm.start(*FIT, "-n", 2, env=fault("0 iterating 5 pause()"))
    wait_for((tmp_path / "paused").exists)
    job.send_signal(signal.SIGINT)
    assert "and saved" in the_message(dkm.finish(job, status=75))


def test_periodic_checkpoints_survive_a_kill_and_new_file_times(dkm, tmp_path, undisturbed):
    dkm(*FIT, "-n", 2, "--checkpoint-every", 0, env=fault("0 iterating 5 kill('SIGKILL')"), status=1)
    write_rows(tmp_path / "rows.h5", noise())
    dkm(*FIT, env=fault(NEVER_AGAIN))
    assert_finished(tmp_path, undisturbed)


def test_a_signal_before_the_fit(dkm, tmp_path, undisturbed):
    done = dkm(*FIT, "-n", 2, env=fault("* normalizing 0 kill('SIGTERM')"), status=75)
    assert "nothing new to save" in the_message(done)
    assert [path.name for path in tmp_path.iterdir()] == ["rows.h5"]


def test_identity_follows_rows_weights_and_options():
    rows, params = noise(), Params(3)
    nudged, crossed, weights = rows.copy(), rows.copy(), np.ones(len(rows))
    nudged[7, 1] = np.nextafter(nudged[7, 1], 1)
    crossed[[3, 4], 0] = crossed[[4, 3], 0]
    weights[9] = 2
    others = [
        Params(4),
        Params(3, seed=1),
        Params(3, tol=0),
        Params(3, init=rows[:3]),
        Params(3, init=rows[1:4]),
    ]
    names = [identity(points(values), params) for values in (rows, nudged, crossed, rows[::-1])]
    names += [identity(points(rows, weights), params), *(identity(points(rows), other) for other in others)]
    assert len(set(names)) == len(names)
    assert identity(points(rows.copy()), Params(3)) == names[0]


class Interrupter(Journal):
    def __init__(self, ticks):
        self.left = ticks

    def tick(self, stage, done, limit=None):
        self.left -= 1
        if self.left == 0:
            raise KeyboardInterrupt("SIGINT")


def fit_until(ticks, folder, params, said=None, every=60):
    rows, say = points(noise(600)), [].append if said is None else said.append
    name = identity(rows, params)
    with checkpointing(Comm(), folder / "run.h5", name, every, Interrupter(ticks), say) as journal:
        return fitting.fit(rows, params, journal)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("options", [{}, {"init": "random", "n_init": 2}], ids=["auto", "two starts"])
def test_any_tick_is_a_place_to_resume(tmp_path, algorithm, options):
    params, counter = Params(5, algorithm, tol=0, max_iter=8, **options), Interrupter(0)
    expected = fitting.fit(points(noise(600)), params, counter)
    count = -counter.left
    for ticks in sorted({*range(1, count, max(1, count // 8)), count}):
        with pytest.raises(Stopped):
            fit_until(ticks, tmp_path, params)
        resumed = fit_until(0, tmp_path, params)
        assert resumed.model.centres.tobytes() == expected.model.centres.tobytes()
        assert resumed.labels.tobytes() == expected.labels.tobytes()
        assert (resumed.inertia, resumed.iterations) == (expected.inertia, expected.iterations)
        assert list(tmp_path.iterdir()) == []


def test_another_fit_leaves_the_checkpoint_alone(tmp_path):
    said = []
    with pytest.raises(Stopped):
        fit_until(3, tmp_path, Params(5, init="random"))
    (checkpoint,) = tmp_path.iterdir()
    fit_until(0, tmp_path, Params(5, init="random", seed=1), said)
    assert said == [f"Starting afresh: {checkpoint} belongs to other inputs or options."]
    assert list(tmp_path.iterdir()) == [checkpoint]


@pytest.mark.parametrize("damage", [lambda data: data[:200], lambda data: data[:250] + b"?" + data[251:]])
def test_a_damaged_checkpoint_is_not_used(tmp_path, damage):
    params, said = Params(5, init="random"), []
    with pytest.raises(Stopped):
        fit_until(3, tmp_path, params)
    (checkpoint,) = tmp_path.iterdir()
    checkpoint.write_bytes(damage(checkpoint.read_bytes()))
    assert fit_until(0, tmp_path, params, said).inertia == fit_until(0, tmp_path, params).inertia
    assert "is damaged" in said[0]


def test_a_checkpoint_that_cannot_be_written_does_not_end_the_fit(tmp_path):
    said = []
    assert fit_until(0, tmp_path / "gone", Params(5, init="random"), said, every=0).converged
    (warning,) = said
    assert "without a fresh checkpoint" in warning
