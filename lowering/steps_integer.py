"""Passes to splice into the pipelines."""

from xdsl.passes import ModulePass

BEFORE: dict[str, list[tuple[ModulePass, int | None]]] = {}
