"""Passes to splice into the pipelines."""

from xdsl.passes import ModulePass

from stepwell.passes.relay.hoist_epilogues import HoistEpiloguesPass
from stepwell.passes.relay.recognize_attention import RecognizeAttentionPass
from stepwell.passes.relay.recognize_gelu import RecognizeGeluPass
from stepwell.passes.relay.recognize_norms import RecognizeNormsPass

BEFORE: dict[str, list[tuple[ModulePass, int | None]]] = {
    "relay-pack-layouts": [
        (RecognizeGeluPass(), 2),
        (RecognizeNormsPass(), 2),
        (RecognizeAttentionPass(), 2),
        (HoistEpiloguesPass(), 2),  # last, since it would hide the forms above
    ]
}
