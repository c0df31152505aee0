"""Tells one version of Tutelage's source from another."""

import hashlib
from functools import cache
from pathlib import Path


@cache
def source_digest() -> str:
    """A digest of every source file, as it was when first asked for."""
    root, digest = Path(__file__).parents[1], hashlib.sha256()
    for package in ("protocol", "environment", "agents", "orchestrator"):
        for path in sorted((root / package).rglob("[!.]*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()
