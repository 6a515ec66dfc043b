"""What the page shows of a model's run on VTA."""

from typing import Any

from stepwell.runtime.executable import Instance
from stepwell.runtime.profile import profile
from stepwell.runtime.streams import MODULES, Stream
from stepwell.tools.explain.speed import fill_inputs

SLICES = 800
"""A timeline has this many columns, however many instructions there are."""


def _cost(stream: Stream) -> dict[str, Any]:
    """In a track, each digit says how many ninths of its slice the module is busy."""
    tracks = ["".join(str(round(9 * share)) for share in row) for row in stream.occupancy(SLICES)]
    return {
        "cycles": stream.cycles,
        "utilisation": stream.utilisation,
        "dramBytes": stream.dram_bytes,
        "instructions": len(stream.spans),
        "modules": [
            {"name": name, "busy": busy, "track": track}
            for name, busy, track in zip(MODULES, stream.busy, tracks, strict=True)
        ],
    }


def simulate(instance: Instance) -> dict[str, Any]:
    """Each call's seconds, which on VTA are modelled, and its cost if it is on VTA."""
    fill_inputs(instance)
    layers = profile(instance, 1).layers
    return {
        "seconds": [layer.seconds for layer in layers],
        "costs": [layer.stream and _cost(layer.stream) for layer in layers],
        "runs": 1,
        "threads": instance.pool.threads,
    }
