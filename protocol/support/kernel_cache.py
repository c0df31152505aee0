"""numba's cache on disk, changed so that whatever is wrong with the disk only costs a compile."""

import os
import pickle
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Self

import platformdirs
from numba.core import caching
from numba.core.serialize import dumps

from .release import source_digest


class _Locator(caching.UserProvidedCacheLocator):  # type: ignore[misc]
    """Always our folder, even if it is read-only. numba's other choices could hold stale code."""

    def __init__(self, function: Any, file: str) -> None:
        super().__init__(function, file)
        self._cache_path = str(cache_folder() / self.get_suitable_cache_subpath(file))

    @classmethod
    def from_function(cls, function: Any, file: str) -> Self:
        return cls(function, file)


class _Implementation(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class _CheckedFiles(caching.IndexDataCacheFile):  # type: ignore[misc]
    """Code is stored with a checksum, since damaged code would crash, and with its key.

    numba writes the index first, so after a failed write the index may name another key's code.
    """

    def save(self, key: object, code: object) -> None:
        content = dumps((key, code))
        super().save(key, (zlib.crc32(content), content))

    def load(self, key: object) -> object:
        with suppress(Exception):  # unpickling a damaged file can raise anything
            checksum, content = super().load(key)
            if zlib.crc32(content) == checksum:
                stored_key, code = pickle.loads(content)
                return code if stored_key == key else None
        return None

    def _load_index(self) -> object:
        with suppress(Exception):
            return dict(super()._load_index())
        return {}


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _Implementation

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


@cache
def cache_folder() -> Path:
    """A folder for this exact source: numba itself misses edits to a kernel's callees."""
    home = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("tutelage")
    return Path(home, source_digest()[:16])
