"""Private mounts and networks, which change nothing for the rest of the machine."""

import shutil
import subprocess

import pytest


def unshared(namespace, *steps):
    """What goes before a command, to run it in a new namespace after these lines of shell."""
    private = ["unshare", "--map-root-user", namespace]
    if not all(shutil.which(step.split()[0]) for step in ("unshare", *steps)):
        pytest.skip(f"needs unshare, and the programs of {steps}")
    if subprocess.run([*private, "true"]).returncode:
        pytest.skip("needs namespaces")
    return [*private, "sh", "-c", " && ".join([*steps, 'exec "$@"']), "sh"]
