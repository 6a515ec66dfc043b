"""What a converter may ask of the graph around its node."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager

from xdsl.builder import Builder
from xdsl.ir import Block

from stepwell.dialects import relay
from stepwell.dialects.module import appending_to
from stepwell.dialects.relay.builder import Tensor
from stepwell.frontend.onnx.values import Values
from stepwell.support.index import Index, variable


class Scope(ABC):
    builder: Builder
    """The one that all tensors have. It gives their ops the node's location."""
    values: Values

    @abstractmethod
    def fresh_symbol(self, stem: str) -> str:
        """A name for a size that nothing else in the model has."""

    @abstractmethod
    def import_graph(self, attribute: str, inputs: Sequence[Tensor]) -> list[Tensor]:
        """The outputs of a graph that is an attribute of the node."""

    def inside(self, block: Block) -> AbstractContextManager[None]:
        """Have new ops go to a region's block."""
        return appending_to(block, self.builder)

    def bind_size(self, count: Tensor, stem: str = "count") -> Index:
        """A size that depends on data, from a tensor of one integer."""
        symbol = self.fresh_symbol(stem)
        self.builder.insert(relay.BindSizeOp(symbol, count.reshape(()).astype("int64").value))
        return variable(symbol)
