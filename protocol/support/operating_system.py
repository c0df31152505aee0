"""What Tutelage needs of the operating system. Any system can import this module."""

import errno
import os
import sys
from contextlib import suppress

from ..errors import BadInput

OPEN_FILE_LIMITS = 10_240, 65_536  # macOS may allow only the first


def refuse_windows() -> None:
    if sys.platform in ("win32", "cygwin"):
        raise BadInput("Tutelage needs Linux or macOS: on Windows, install and run it inside WSL")


def raise_open_file_limit() -> int:
    """Returns the limit. The usual one, 1,024, would hold fewer than 200 trios."""
    import resource

    soft, hard = (
        sys.maxsize if limit == resource.RLIM_INFINITY else limit
        for limit in resource.getrlimit(resource.RLIMIT_NOFILE)
    )
    for wanted in (min(limit, hard) for limit in OPEN_FILE_LIMITS):
        if wanted > soft:
            with suppress(OSError, ValueError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                soft = wanted
    return soft


def require_spare_files(count: int) -> None:
    """Raise unless this process can open so many more files."""
    if raise_open_file_limit() < len(os.listdir("/dev/fd")) + count:  # noqa: PTH208
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
