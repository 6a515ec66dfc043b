"""A run as two small files: its stream, and a raw image of the DRAM that it touches."""

import bisect
from collections.abc import Sequence

from stepwell.simulator.dram import PAGE_BYTES, AddressSpace, merged
from stepwell.targets.vta.config import Memory, VtaConfig
from stepwell.targets.vta.encoding import Instruction, Transfer


def compacted(
    instructions: Sequence[Instruction], dram: AddressSpace, config: VtaConfig
) -> tuple[list[Instruction], bytes]:
    """The touched ranges laid end to end after page 0, and the instructions pointing at them."""
    transfers = {
        number: (i, config.element_bytes(i.memory))
        for number, i in enumerate(instructions)
        if isinstance(i, Transfer) and i.dram_span
    }
    ranges = merged(
        (i.dram_base * size, (i.dram_base + i.dram_span) * size) for i, size in transfers.values()
    )
    alignment = max(map(config.element_bytes, Memory))
    image, moves = bytearray(PAGE_BYTES), []
    for start, end in ranges:
        image += bytes((start - len(image)) % alignment)
        moves.append(len(image) - start)
        image += dram.read(start, end)
    starts, moved = [start for start, _ in ranges], list(instructions)
    for number, (transfer, size) in transfers.items():
        move = moves[bisect.bisect_right(starts, transfer.dram_base * size) - 1]
        moved[number] = transfer._replace(dram_base=transfer.dram_base + move // size)
    return moved, bytes(image)
