"""Standard streams that may be closed, broken or full without stopping a command's work."""

import errno
import io
import os
import sys
from typing import Any


class Output(io.FileIO):
    """Discards what it cannot write."""

    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._terminal = self.isatty()
        self.exit_on_failure = False
        self.failure: OSError | None = None  # not set if the reader has merely gone

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EBADF) and not self._terminal:
                self.failure = error
            if self.exit_on_failure:
                self.exit_on_failure = False
                sys.exit(0)
            return len(data)


def protect_streams() -> Output:
    """Replace `sys.stdout` and `sys.stderr`. Returns the file beneath the first."""
    # Otherwise the next file or socket to be opened would take a closed stream's place.
    while (null := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(null, True)
    os.close(null)
    output = Output(1)
    sys.stdout = _as_text(output, sys.stdout, "replace")
    sys.stderr = _as_text(Output(2), sys.stderr, "backslashreplace")
    return output


def _as_text(file: Output, original: Any, errors: str) -> io.TextIOWrapper:
    by_line = bool(original and (original.line_buffering or original.write_through))
    encoding = original.encoding if original else "utf-8"
    return io.TextIOWrapper(io.BufferedWriter(file), encoding, errors, line_buffering=by_line)
