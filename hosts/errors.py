"""The driver's errors. Each carries the exit status of `run.py`."""


class DriverError(Exception):
    """A problem that a sentence can explain, as opposed to a bug."""

    exit_status = 1


class CheckFailed(DriverError):
    """The hardware, or a file that it depends on, is not what it should be."""


class BadInput(DriverError):
    """An input or option is not what it should be."""

    exit_status = 2


class NoBoard(DriverError):
    """The board, its overlay or a resource of the board is not there."""

    exit_status = 3
