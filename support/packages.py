"""Packages whose files register what they define, so that adding a file is enough."""

import importlib
import pkgutil
import sys
from types import ModuleType


def import_files(package: str) -> list[ModuleType]:
    """Import each module of a package, in the order of their names."""
    names = sorted(info.name for info in pkgutil.iter_modules(sys.modules[package].__path__))
    return [importlib.import_module(f"{package}.{name}") for name in names]
