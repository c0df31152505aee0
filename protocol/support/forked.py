"""An object that lives in a fork of this process, so that it shares nothing with any other."""

import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from ..errors import BadInput, Fault
from .user_code import ACTIVITY, failure

TO_CLOSE = 10.0  # seconds


class Forked:
    """Calls wait without a limit of their own: whoever waits for this role holds the deadline."""

    def __init__(self, build: Callable[[], Any], label: str) -> None:
        self.label = label
        self._pipe, theirs = Pipe()
        if (pid := os.fork()) == 0:
            self._pipe.close()
            _serve(build, theirs, label)
        theirs.close()
        self._pid: int | None = pid

    def call(self, method: str, *arguments: object) -> Any:
        try:
            with suppress(BrokenPipeError):  # its last message may say why
                self._pipe.send((method, arguments))
            answer = self._pipe.recv()
        except EOFError, OSError:
            status = self._end()
            raise Fault(f"the {self.label} {_ending(status)}") from None
        if isinstance(answer, Fault | BadInput):
            raise answer
        return answer

    def close(self) -> None:
        with suppress(OSError):
            self._pipe.send(("close", ()))
            self._pipe.poll(TO_CLOSE)
        self._end()

    def _end(self) -> int:
        pid, self._pid = self._pid, None
        self._pipe.close()
        if pid is None:
            return 0
        os.kill(pid, signal.SIGKILL)
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _serve(build: Callable[[], Any], pipe: Connection, label: str) -> NoReturn:
    ACTIVITY.lock = threading.Lock()  # the heartbeat's thread may have held it
    try:
        held = None
        while (request := pipe.recv())[0] != "close" or held is not None:
            method, arguments = request
            try:
                held = build() if held is None else held
                answer = getattr(held, method)(*arguments)
            except (Fault, BadInput) as error:
                answer = error
            except (Exception, SystemExit) as error:
                answer = failure(label, error)
            pipe.send(answer)
    finally:
        os._exit(0)


def _ending(status: int) -> str:
    if status == -signal.SIGALRM:  # which a survey sets before each call
        return "did not return from one call in time: if it is slow and not stuck, raise `deadline`"
    if status < 0:
        return f"died of signal {-status} ({signal.strsignal(-status)})"
    return f"ended its process with status {status}"
