"""What a back end sees of the graph: plain data, with nothing of the IR in it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from stepwell.dialects import relay
from stepwell.dialects.locations import fused, node_names
from stepwell.dialects.settings import settings_of
from stepwell.dialects.types import Array
from stepwell.support.errors import suggest

_C_TYPES = {"float16": "uint16_t", "float32": "float", "float64": "double", "bool": "uint8_t"}


@dataclass(frozen=True, eq=False)
class Tensor:
    """Dense, in row-major order. One value of the graph is one object."""

    name: str
    """A C identifier, which is its own within a region."""
    shape: tuple[int, ...]
    dtype: str
    is_weight: bool = False
    """Whether it is the same in every run."""
    value: Array | None = None
    """Its elements, if it is a constant that is small enough to be written in the graph."""

    @property
    def size(self) -> int:
        return int(np.prod(self.shape, dtype=np.int64))

    @property
    def nbytes(self) -> int:
        return self.size * np.dtype(self.dtype).itemsize

    @property
    def c_type(self) -> str:
        """That of an element. float16 is passed as its bits."""
        return _C_TYPES.get(self.dtype, f"{self.dtype}_t")


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    """Such as "relay.matmul"."""
    inputs: tuple[Tensor, ...]
    output: Tensor
    attrs: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Match:
    """The ops that a pattern covers. `match[name]` is the tensor that the pattern calls so."""

    pattern: str
    ops: tuple[Operation, ...]
    """Operands come before their users."""
    output: Tensor
    layers: tuple[str, ...]
    """The names of the model's nodes that it computes."""
    tensors: Mapping[str, Tensor]
    status: int = 0
    """In a region, what the C function returns to say that this match failed."""

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        own = {op.output for op in self.ops}
        return tuple(dict.fromkeys(x for op in self.ops for x in op.inputs if x not in own))

    def __contains__(self, name: str) -> bool:
        return name in self.tensors

    def __getitem__(self, name: str) -> Tensor:
        if name not in self.tensors:
            raise LookupError(
                f"nothing in the match is named '{name}'" + suggest(name, self.tensors)
            )
        return self.tensors[name]

    def op(self, name: str) -> Operation:
        """The op that the pattern calls so."""
        for op in self.ops:
            if op.output is self[name]:
                return op
        raise LookupError(f"'{name}' is an input of the match, not one of its ops")


@dataclass(frozen=True, eq=False)
class Region:
    """Matches that one C function computes."""

    symbol: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    matches: tuple[Match, ...]
    """In an order in which they can run."""
    triple: str
    """That of the machine that the code is for."""

    @property
    def temporaries(self) -> tuple[Tensor, ...]:
        """The results that only later matches read, for which the function must find memory."""
        return tuple(match.output for match in self.matches if match.output not in self.outputs)

    @property
    def signature(self) -> str:
        """The function to define, in C. It needs <stdint.h>."""
        reads = [f"const {tensor.c_type} *{tensor.name}" for tensor in self.inputs]
        writes = [f"{tensor.c_type} *{tensor.name}" for tensor in self.outputs]
        return f"int32_t {self.symbol}({', '.join([*reads, *writes, 'void *workspace'])})"


def constant_in(value: SSAValue) -> Array | None:
    return value.owner.array if isinstance(value.owner, relay.ConstantOp) else None


@dataclass
class Viewer:
    """Makes the views of values of fixed shape."""

    is_weight: Callable[[SSAValue], bool]
    constant: Callable[[SSAValue], Array | None] = constant_in
    _tensors: dict[SSAValue, Tensor] = field(default_factory=dict)

    def tensor(self, value: SSAValue, name: str | None = None) -> Tensor:
        """The first name that a value is given stays."""
        if value not in self._tensors:
            type_ = relay.tensor_type(value)
            self._tensors[value] = Tensor(
                name or f"t{len(self._tensors)}",
                tuple(type_.static_shape),
                type_.dtype.name,
                self.is_weight(value),
                self.constant(value),
            )
        return self._tensors[value]

    def _operation(self, op: relay.RelayOp) -> Operation:
        inputs = tuple(map(self.tensor, op.operands))
        return Operation(op.name, inputs, self.tensor(op.result), settings_of(op))

    def match(
        self,
        pattern: str,
        ops: Sequence[relay.RelayOp],
        output: SSAValue,
        values: Mapping[str, SSAValue],
        status: int = 0,
    ) -> Match:
        return Match(
            pattern,
            tuple(map(self._operation, ops)),
            self.tensor(output),
            tuple(node_names(fused(op.location for op in ops))),
            {name: self.tensor(value) for name, value in values.items()},
            status,
        )
