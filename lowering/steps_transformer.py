"""Passes to splice into the pipelines."""

from xdsl.passes import ModulePass

from stepwell.passes.relay.recognize_attention import RecognizeAttentionPass
from stepwell.passes.relay.recognize_gelu import RecognizeGeluPass
from stepwell.passes.relay.recognize_norms import RecognizeNormsPass

BEFORE: dict[str, list[tuple[ModulePass, int | None]]] = {
    "relay-pack-layouts": [
        (RecognizeGeluPass(), 2),
        (RecognizeNormsPass(), 2),
        (RecognizeAttentionPass(), 2),
    ]
}
