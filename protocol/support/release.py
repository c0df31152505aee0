"""Names the Tutelage that this process runs."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path


@cache
def source_digest() -> str:
    """A digest of every source file, as it was when first asked for."""
    root, digest = Path(__file__).parents[2], hashlib.sha256()
    for package in ("protocol", "environment", "agents", "orchestrator"):
        for path in sorted((root / package).rglob("[!.]*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


# Two checkouts may share a version, and a worker may outlive an upgrade.
RELEASE = f"Tutelage {version('tutelage')} (source {source_digest()[:8]})"


def mismatch(wanted: str, found: str | None) -> str | None:
    return None if found == wanted else f"has {found or 'no Tutelage'}, and this run needs {wanted}"
