"""Heartbeats on a thread of their own, which tell a rank that is gone from one that is busy."""

import socket
import threading
import time
from collections.abc import Callable

from mpi4py import MPI

from dkm.comm.failure import Failure
from dkm.comm.mpi import MpiComm
from dkm.comm.world import has_threads
from dkm.errors import DkmError, Stopped

POLL_SECONDS = 0.2
BEATS_PER_TIMEOUT = 10
PATIENCE_SECONDS = 3  # how long a failed rank waits for busy ones to reach a collective
BEAT, GOODBYE = "beat", "goodbye"


class Watch:
    """Rank 0 listens to every rank, and they to rank 0. `give_up` must end the job."""

    def __init__(self, comm: MpiComm, timeout: float, give_up: Callable[[BaseException], None]) -> None:
        self._comm, self._timeout, self._give_up = comm, timeout, give_up
        self._line = comm.mpi.Dup()
        self._hosts = self._line.allgather(socket.gethostname())
        self._peers = [0] if comm.rank else range(1, comm.size)
        # Time is counted in polls, so that a job suspended as a whole misses nobody when it wakes.
        self._polls = 0
        self._last_heard = dict.fromkeys(self._peers, 0)
        self._failures: dict[int, tuple[int, Failure]] = {}  # by rank: since which poll, and what
        self._sending: list[MPI.Request] = []
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="dkm watch", daemon=True)
        if has_threads():
            self._thread.start()

    def close(self) -> None:
        """Collective. Leaves no message in flight, as MPI_Finalize demands."""
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join()

    def _run(self) -> None:
        polls_per_beat = max(1, int(self._timeout / BEATS_PER_TIMEOUT / POLL_SECONDS))
        try:
            while not self._closing.wait(POLL_SECONDS):
                self._polls += 1
                news = self._own_failure() or BEAT
                changed = self._note(self._comm.rank, news)
                if changed or self._polls % polls_per_beat == 0:
                    self._send(news)
                self._listen()
                self._judge_silence()
                self._judge_failures()
            self._send(GOODBYE)
            while self._last_heard or not MPI.Request.Testall(self._sending):
                time.sleep(POLL_SECONDS / 200)
                self._listen()
        except MPI.Exception as error:
            self._give_up(error)

    def _own_failure(self) -> Failure | None:
        # After a signal the ranks may take their time: they have a checkpoint to save.
        failure = self._comm.untold
        return None if failure is None or isinstance(failure.error, KeyboardInterrupt | Stopped) else failure

    def _note(self, rank: int, news: Failure | str) -> bool:
        """Keep track of whether a rank is waiting to tell of a failure. True if that has changed."""
        was_waiting = rank in self._failures
        if isinstance(news, Failure):
            self._failures.setdefault(rank, (self._polls, news))
        else:
            self._failures.pop(rank, None)
        return was_waiting != (rank in self._failures)

    def _send(self, message: Failure | str) -> None:
        self._sending = [request for request in self._sending if not request.Test()]
        self._sending += [self._line.isend(message, peer) for peer in self._peers]

    def _listen(self) -> None:
        status = MPI.Status()
        # The first probe may only move a message from the network into MPI's queue.
        while arrival := self._line.improbe(status=status) or self._line.improbe(status=status):
            message = arrival.recv()
            self._last_heard[status.source] = self._polls
            self._note(status.source, message)
            if message == GOODBYE:
                del self._last_heard[status.source]

    def _judge_silence(self) -> None:
        silence = {peer: (self._polls - heard) * POLL_SECONDS for peer, heard in self._last_heard.items()}
        # Rank 0 speaks first, rank 1 if rank 0 cannot, and only then the rest: so there is one message.
        if max(silence.values(), default=0) > self._timeout + PATIENCE_SECONDS * min(self._comm.rank, 2):
            missing = [peer for peer, seconds in silence.items() if seconds > self._timeout / 2]
            names = ", ".join(f"rank {peer} on {self._hosts[peer]}" for peer in missing[:8])
            more = f" and {len(missing) - 8} more" if len(missing) > 8 else ""
            self._give_up(
                DkmError(
                    f"nothing heard from {names}{more} for {self._timeout:g} s (--timeout): dead, frozen or "
                    "cut off. Check the host and its network, then run the same command again"
                )
            )

    def _judge_failures(self) -> None:
        for since, failure in self._failures.values():
            if self._comm.rank == 0 and (self._polls - since) * POLL_SECONDS > PATIENCE_SECONDS:
                self._give_up(failure.located())
