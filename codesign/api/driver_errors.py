"""The driver cannot import this package, so its errors become ours here."""

from collections.abc import Iterator
from contextlib import contextmanager

from codesign.errors import BadInput, CheckFailed, MissingTool
from codesign.hosts import DriverError

_BY_STATUS = {error.exit_status: error for error in (CheckFailed, BadInput, MissingTool)}


@contextmanager
def driver_errors() -> Iterator[None]:
    try:
        yield
    except DriverError as error:
        raise _BY_STATUS[error.exit_status](str(error)) from None
