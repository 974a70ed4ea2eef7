"""A process that runs calls under a time limit, and is replaced when one kills or hangs it."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
from typing import Any, Self, TypeVar

import cloudpickle

from codesign.errors import CodesignError

T = TypeVar("T")

_START = "from codesign.tuning.worker import serve; serve()"
_GRACE_S = 2


class Died(CodesignError):
    """The process ended during the call."""


class TimedOut(CodesignError):
    """The call ran past its limit, and the process was killed."""


class Worker:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._messages = tempfile.TemporaryFile()  # noqa: SIM115 (closed on exit)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._messages.close()

    def call(self, function: Callable[..., T], *arguments: Any, limit_s: float | None = None) -> T:
        """What `function` returns there, or the CodesignError that it raises."""
        request = cloudpickle.dumps((cloudpickle.dumps((function, arguments)), limit_s))
        process, connection = self._running = self._running or self._start()
        try:
            connection.send_bytes(request)
            if not connection.poll(limit_s):
                self.stop()
                raise TimedOut(f"stopped after {limit_s:g} s")
            answer: T = connection.recv()
        except (EOFError, OSError):
            status = process.wait()
            self.stop()
            self._messages.seek(0)
            last_words = self._messages.read().decode(errors="replace").strip().splitlines()[-1:]
            cause = signal.Signals(-status).name if status < 0 else "".join(last_words)
            raise Died(f"the worker ended with {cause or f'status {status}'}") from None
        if isinstance(answer, CodesignError):
            raise answer
        return answer

    def _start(self) -> tuple[subprocess.Popen[bytes], Connection]:
        ours, theirs = socket.socketpair()
        self._messages.seek(0)
        self._messages.truncate()
        # Our path, since a user's template is imported from wherever we found it.
        path = {"PYTHONPATH": os.pathsep.join(entry or "." for entry in sys.path)}
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, str(theirs.fileno())],
                env={**os.environ, **path, **self._environment},
                stdin=subprocess.DEVNULL,
                stdout=self._messages,
                stderr=self._messages,
                pass_fds=[theirs.fileno()],
            )
        return process, Connection(ours.detach())

    def stop(self) -> None:
        """The next call starts a new process."""
        if self._running:
            (process, connection), self._running = self._running, None
            process.kill()
            process.wait()
            connection.close()


def serve() -> None:
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the tuner's, and no candidate's crash
    connection = Connection(int(sys.argv[1]))
    while True:
        try:
            call, limit_s = connection.recv()
        except EOFError:
            return
        # If the tuner is killed during a candidate that never ends, the alarm still ends it.
        signal.setitimer(signal.ITIMER_REAL, limit_s + _GRACE_S if limit_s else 0)
        function, arguments = cloudpickle.loads(call)
        try:
            answer = function(*arguments)
        except CodesignError as error:
            answer = error
        signal.setitimer(signal.ITIMER_REAL, 0)
        connection.send(answer)
