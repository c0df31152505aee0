"""Names the Tutelage that this process runs."""

from importlib.metadata import version

from ..protocol.release import source_digest

# Two checkouts may share a version, and a worker may outlive an upgrade.
RELEASE = f"Tutelage {version('tutelage')} (source {source_digest()[:8]})"


def mismatch(wanted: str, found: str | None) -> str | None:
    return None if found == wanted else f"has {found or 'no Tutelage'}, and this run needs {wanted}"
