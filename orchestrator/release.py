"""Names the Tutelage that this process runs."""

import hashlib
from importlib.metadata import version
from pathlib import Path


def _release() -> str:
    """The version and a digest of the source, since two checkouts may share a version."""
    root, digest = Path(__file__).parents[1], hashlib.sha256()
    for package in ("protocol", "environment", "agents", "orchestrator"):
        for path in sorted((root / package).rglob("[!.]*.py")):
            digest.update(path.read_bytes())
    return f"Tutelage {version('tutelage')} (source {digest.hexdigest()[:8]})"


RELEASE = _release()  # as it was on import: a worker may outlive an upgrade


def mismatch(wanted: str, found: str | None) -> str | None:
    return None if found == wanted else f"has {found or 'no Tutelage'}, and this run needs {wanted}"
