"""Passes to splice into the pipelines."""

from xdsl.passes import ModulePass

from stepwell.passes.relay.pack_dots import PackDotsPass

BEFORE: dict[str, list[tuple[ModulePass, int | None]]] = {
    "relay-pack-layouts": [(PackDotsPass(), 2)]
}
