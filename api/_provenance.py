"""A digest of the compiler that is running, for keys that must outlive neither it nor an edit."""

import functools
import hashlib
import os
import sys
from importlib import import_module

import llvmlite
import llvmlite.binding as llvm
import numpy as np
import xdsl

from stepwell import support

_PACKAGES = ("support", "targets", "dialects", "reference", "passes", "lowering")
"""`lowering`, and all that it may import."""


def _source_files() -> dict[str, str]:
    """Paths, by names that do not depend on where Stepwell is installed."""
    files = {}
    for package in _PACKAGES:
        (root,) = import_module(f"stepwell.{package}").__path__
        for folder, _, names in os.walk(root):
            for name in names:
                if name.endswith((".py", ".ll")) and not name.startswith("."):
                    path = os.path.join(folder, name)
                    files[package + path.removeprefix(root)] = path
    return files


@functools.cache
def _digest(files: tuple[tuple[str, str], ...]) -> str:
    versions = (sys.version, np.__version__, llvmlite.__version__, llvm.llvm_version_info)
    digest = hashlib.sha256(repr((*versions, str(xdsl.__version__))).encode())
    for name, path in files:
        with open(path, "rb") as stream:
            digest.update(name.encode() + hashlib.sha256(stream.read()).digest())
    return digest.hexdigest()


def compiler_digest() -> str | None:
    """None if the source on disk may not be what runs: it is missing, or changed since import."""
    try:
        files = _source_files()
        digest = _digest(tuple(sorted(files.items())))
        changes = [os.stat(path).st_ctime_ns for path in files.values()]
    except OSError:
        return None
    is_current = "lowering/pipelines.py" in files and max(changes) < support.IMPORTED
    return digest if is_current else None
