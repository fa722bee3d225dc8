"""The errors that dkm explains to its user, each with its exit status."""


class DkmError(Exception):
    """A failure whose message says all that the user needs."""

    status = 1


class InputError(DkmError, ValueError):
    """Bad input or usage."""

    status = 2


class Stopped(DkmError):
    """The run was asked to stop, and has saved a checkpoint."""

    status = 75
