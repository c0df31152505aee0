"""Finds the files of a user's Python code, by reading its imports."""

import ast
from collections.abc import Iterator
from pathlib import Path


def files_of(module: str, root: Path) -> list[Path]:
    """Those under `root` that importing it would run: its packages' and its own."""
    found, place = [], root
    for name in filter(None, module.split(".")):
        place = place / name
        found += [place / "__init__.py", place.with_name(f"{name}.py")]
    return [path for path in found if path.is_file()]


def with_imports(files: list[Path], root: Path) -> list[Path]:
    """These files, and all under `root` that they import, directly or not."""
    found = list(files)
    for path in found:
        found += [new for new in dict.fromkeys(_imported(path, root)) if new not in found]
    return found


def _imported(path: Path, root: Path) -> Iterator[Path]:
    try:
        nodes = list(ast.walk(ast.parse(path.read_bytes()))) if path.suffix == ".py" else []
    except (OSError, SyntaxError, ValueError, RecursionError):
        return  # running it will tell the user
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from files_of(alias.name, root)
        elif isinstance(node, ast.ImportFrom):
            start = path.parents[min(node.level, len(path.parents)) - 1] if node.level else root
            for alias in node.names:
                yield from files_of(f"{node.module or ''}.{alias.name}", start)
