"""Appending ops to a host function, each with the location of the Relay op that it comes from."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from xdsl.builder import Builder
from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from stepwell.dialects import tir
from stepwell.dialects.locations import describe, hint_name
from stepwell.dialects.tir.builder import BOOL, Scalar, ScalarBuilder
from stepwell.dialects.types import ShapedType
from stepwell.support.errors import IRError
from stepwell.support.index import Index

INT64 = np.dtype("int64")


class HostWriter(ScalarBuilder):
    def __init__(self, block: Block, source: Operation) -> None:
        locate = [lambda op: setattr(op, "location", self._location)]
        super().__init__(Builder(InsertPoint.at_end(block), operation_insertion_handler=locate))
        self._source = source

    @property
    def _location(self) -> LocationAttr:
        return self._source.location

    @contextmanager
    def lowering(self, source: Operation) -> Iterator[None]:
        outer, self._source = self._source, source
        yield
        self._source = outer

    def add(self, op: Operation, name: str | None = None) -> SSAValue:
        """Returns its result."""
        hint_name(self.builder.insert(op).results[0], name)
        return op.results[0]

    def cell(self, dtype: str, name: str) -> SSAValue:
        """A variable, which unlike a value outlives a branch, or a pass of a loop."""
        return self.add(tir.AllocOp(tir.BufferType([], dtype), "stack"), name)

    def load(self, cell: SSAValue) -> Scalar:
        return self.emit(tir.LoadOp(cell, []), tir.buffer_type(cell).dtype)

    def store(self, value: Scalar, cell: SSAValue) -> None:
        self.builder.insert(tir.StoreOp(value.value, cell, []))

    def store_size(self, size: Index, buffer: SSAValue, indices: Sequence[Index] = ()) -> None:
        self.builder.insert(tir.StoreOp(self.index_value(size, INT64).value, buffer, indices))

    def copy(self, source: SSAValue, destination: SSAValue) -> None:
        self.builder.insert(tir.CopyOp(source, destination))

    def define(self, symbol: str, size: Index) -> None:
        self.builder.insert(tir.SizeOp(symbol, size))

    def require(self, conditions: Sequence[Index], reason: str) -> None:
        """Leave the function unless none is negative, and nothing has failed before."""
        holds = self.add(tir.TestOp(conditions))
        self.builder.insert(tir.CheckOp(holds, f"{describe(self._source)}: {reason}", stop=True))

    def stop_if_failed(self) -> None:
        """What a failed kernel leaves behind could keep a loop or a recursion going for ever."""
        self.builder.insert(tir.CheckOp(self.constant(True, BOOL).value, "", stop=True))

    @staticmethod
    def require_bound(op: Operation, types: Iterable[Attribute], known: Collection[str]) -> None:
        for type_ in types:
            for symbol in type_.symbols if isinstance(type_, ShapedType) else ():
                if symbol not in known:
                    raise IRError(
                        f"{describe(op)}: nothing tells the size {symbol} in {type_}; make it a "
                        "whole dimension of an input, or bind it first with relay.bind_size"
                    )
