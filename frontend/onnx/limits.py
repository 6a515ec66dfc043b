"""Holding an ONNX model to the limits, before anything recurses into it or expands it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import onnx

from stepwell.dialects.limits import size_fault
from stepwell.dialects.relay import TensorType
from stepwell.support.errors import InputError, ModelError
from stepwell.support.limits import MAX_GRAPH_NESTING, MAX_NODES, MAX_TABLE_ELEMENTS

_FunctionKey = tuple[str, str, str]


class _Call(NamedTuple):
    """The expansion of a function that some nodes are part of."""

    chain: tuple[_FunctionKey, ...] = ()
    graphs: Mapping[str, "_Graph"] = {}
    """Its attributes that are graphs, which its nodes may use any number of times."""


class _Graph(NamedTuple):
    nodes: Sequence[onnx.NodeProto]
    call: _Call


def _graphs_among(attributes: Sequence[onnx.AttributeProto], call: _Call) -> dict[str, _Graph]:
    graphs = {}
    for attribute in attributes:
        if attribute.ref_attr_name in call.graphs:
            graphs[attribute.name] = call.graphs[attribute.ref_attr_name]
        elif attribute.HasField("g"):
            graphs[attribute.name] = _Graph(attribute.g.node, call)
    return graphs


def check_expansion(model: onnx.ModelProto) -> None:
    """Count the nodes as the importer would meet them, and stop at the first that is too many."""
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}
    pending, count = [(_Graph(model.graph.node, _Call()), 0, "")], 0
    while pending:
        (nodes, call), depth, outermost = pending.pop()
        if depth > MAX_GRAPH_NESTING:
            raise ModelError(
                f"{outermost}subgraphs and calls of functions nest deeper than the limit of "
                f"{MAX_GRAPH_NESTING}"
            )
        if (count := count + len(nodes)) > MAX_NODES:
            raise ModelError(
                f"{outermost}the model has more than the limit of {MAX_NODES:,} nodes"
                + " once its functions are expanded" * bool(functions)
            )
        for node in nodes:
            inner = list((graphs := _graphs_among(node.attribute, call)).values())
            if function := functions.get(key := (node.domain, node.op_type, node.overload)):
                if key in call.chain:
                    raise ModelError(f"function '{function.name}' calls itself")
                chain = (*call.chain, key)
                defaults = _graphs_among(function.attribute_proto, _Call(chain))
                inner = [_Graph(function.node, _Call(chain, defaults | graphs))]
            for graph in inner:
                name = node.name or next(iter(node.output), "")
                pending.append((graph, depth + 1, outermost or f"node '{name}' ({node.op_type}): "))


def check_inputs(types: Mapping[str, TensorType]) -> None:
    for name, type_ in types.items():
        if fault := size_fault(type_):
            raise InputError(f"input '{name}': {fault}")


def table_size(count: int) -> int:
    """`count`, if a converter may list that many positions."""
    if count > MAX_TABLE_ELEMENTS:
        raise ModelError(
            f"it needs a table of {count:,} elements, and the limit is {MAX_TABLE_ELEMENTS:,}"
        )
    return count
