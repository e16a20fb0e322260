"""Writes that a crash can't leave half done."""

import os
from collections.abc import Callable
from pathlib import Path


def private(folder: Path) -> Path:
    """The folder, made for its owner alone if it is new."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def atomic_write(path: Path, write: Callable[[Path], object]) -> None:
    """Afterwards `path` is whole and on the disk, or else it is as it was."""
    partial = private(path.parent) / f".{path.name}.{os.getpid()}"
    try:
        write(partial)
        _sync(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    _sync(path.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
