"""Evaluating `relay.prepare` into the memory that the code reads."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from stepwell.dialects import relay
from stepwell.dialects.types import Array
from stepwell.reference.evaluate import Weights
from stepwell.reference.modules import independent_preparations, run_preparation
from stepwell.runtime.memory import allocate
from stepwell.runtime.params import fingerprint
from stepwell.support.errors import IRError
from stepwell.support.threads import map_in_threads


class _Fingerprinted(Mapping[str, Array]):
    """Takes each weight's fingerprint as it is read, which saves reading it twice."""

    def __init__(self, weights: Weights) -> None:
        self._weights, self._fingerprints = weights, dict[str, str]()

    def __len__(self) -> int:
        return len(self._weights)

    def __iter__(self) -> Iterator[str]:
        return iter(self._weights)

    def __contains__(self, name: object) -> bool:
        return name in self._weights

    def __getitem__(self, name: str) -> Array:
        self._fingerprints[name] = fingerprint(array := self._weights[name])
        return array

    def fingerprint(self, name: str) -> str:
        return self._fingerprints.get(name) or fingerprint(self._weights[name])


class Parameters:
    """`arrays` are views of `memory`, which is laid out as `interface` says."""

    def __init__(self, interface: Mapping[str, Any]) -> None:
        self.memory = allocate(interface["memory"]["params"])
        self.arrays: dict[str, Array] = {}
        self._offsets: dict[str, int] = dict(interface["params"])

    def prepare(
        self, module: ModuleOp, weights: Weights, names: Sequence[str], cores: int | None
    ) -> dict[str, Any]:
        """Fill the memory. Returns what the interface records of it, and of the weights named."""
        source, parts = _Fingerprinted(weights), independent_preparations(module)

        def run(ops: Sequence[Operation]) -> list[tuple[str, Array]]:
            defined = run_preparation(ops, source)
            return [(n, self._place(n, array)) for n, array in defined if n in self._offsets]

        # The meaning of a user's op was not promised to be safe on threads.
        ours = all(op.dialect_name() == relay.Relay.name for ops in parts for op in ops)
        for placed in map_in_threads(run, parts, len(self.memory), cores if ours else 1):
            self.arrays.update(placed)
        if missing := self._offsets.keys() - self.arrays.keys():
            raise IRError(f"relay.prepare does not define parameter '{min(missing)}'")
        return {
            "weights": {name: source.fingerprint(name) for name in names if name in weights},
            "prepared": {name: [a.dtype.str, list(a.shape)] for name, a in self.arrays.items()},
        }

    def _place(self, name: str, array: Array) -> Array:
        offset, size = self._offsets[name], len(self.memory)
        if not 0 <= offset <= size - array.nbytes:
            raise IRError(f"parameter '{name}' does not fit at byte {offset} of {size}")
        view: Array = np.ndarray(array.shape, array.dtype, self.memory.data, offset)
        view[...] = array
        return view
