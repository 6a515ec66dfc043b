"""What a GPU's host code, its device code and the launcher agree on.

Host code launches nothing itself. It reports each launch to the pool's observer, as the event
`~k` for the `k`th kernel, with a record of 8-byte words: the grid along x, y and z, and then the
kernel's arguments. It never reads the device's memory, so equal arguments give equal launches.
"""

import struct
import zlib
from typing import NamedTuple, Self

LONGEST_GRID = {"blockIdx.x": 2**31 - 1, "blockIdx.y": 65535, "blockIdx.z": 65535}
DEVICE_CODE_SYMBOL = "stepwell_device_code"
"""A constant in the host's object, which holds a packed `DeviceCode`."""
SIZES = struct.Struct("<QQ")


class DeviceCode(NamedTuple):
    image: bytes
    """What a driver loads: PTX, a fatbin or an AMDGPU object."""
    deflated_tir: bytes

    @classmethod
    def of(cls, image: bytes, tir: str) -> Self:
        return cls(image, zlib.compress(tir.encode()))

    @property
    def tir(self) -> str:
        """The same kernels, for the emulator."""
        return zlib.decompress(self.deflated_tir).decode()

    def packed(self) -> bytes:
        return SIZES.pack(*map(len, self)) + b"".join(self)
