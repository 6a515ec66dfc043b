"""Checks on an ONNX graph as a whole, made before any node is converted."""

import heapq
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

import onnx

from stepwell.frontend.onnx.functions import STANDARD_DOMAINS, LocalFunctions, is_supported
from stepwell.support.errors import ModelError

OLDEST_OPSET, NEWEST_OPSET = 7, 29


class NamedNode(NamedTuple):
    name: str
    proto: onnx.NodeProto


def _named(node: onnx.NodeProto) -> NamedNode:
    return NamedNode(node.name or next(iter(node.output), node.op_type), node)


def opset_of(model: onnx.ModelProto) -> int:
    versions = [entry.version for entry in model.opset_import if entry.domain in STANDARD_DOMAINS]
    opset: int = max(versions, default=NEWEST_OPSET)
    if not OLDEST_OPSET <= opset <= NEWEST_OPSET:
        raise ModelError(
            f"the model uses ONNX opset {opset}, and Stepwell reads {OLDEST_OPSET} to "
            f"{NEWEST_OPSET}; export it again, or convert it with onnx.version_converter"
        )
    return opset


def check_names(graph: onnx.GraphProto) -> None:
    """Protobuf hands over a name that is not UTF-8 as bytes."""
    if graph.sparse_initializer:
        raise ModelError("sparse initializers are not supported")
    names: list[object] = [item.name for item in (*graph.input, *graph.output, *graph.initializer)]
    for node in graph.node:
        names += [node.name, node.op_type, node.domain, *node.input, *node.output]
        names += [attribute.name for attribute in node.attribute]
        for subgraph in subgraphs_of(node):
            check_names(subgraph)
    for name in names:
        if not isinstance(name, str):
            raise ModelError(f"the model is damaged: the name {name!r} is not UTF-8")


def subgraphs_of(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [a.g for a in node.attribute if a.type == onnx.AttributeProto.GRAPH]


def names_read_by(node: onnx.NodeProto) -> list[str]:
    """Its inputs, and whatever its subgraphs use from outside."""
    names = [name for name in node.input if name]
    for graph in subgraphs_of(node):
        own = {item.name for item in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        read = [name for inner in graph.node for name in names_read_by(inner)]
        names += [name for name in (*read, *(o.name for o in graph.output)) if name not in own]
    return names


def needed_nodes(graph: onnx.GraphProto, available: Container[str]) -> list[NamedNode]:
    """The nodes that the outputs depend on, in the file's order as far as that is a valid one."""
    nodes = list(map(_named, graph.node))
    producers: dict[str, int] = {}
    for position, node in enumerate(nodes):
        for output in filter(None, node.proto.output):
            if producers.setdefault(output, position) != position:
                raise ModelError(f"two nodes produce '{output}'")

    waits_for: dict[int, set[int]] = {}
    consumers = defaultdict(list)
    wanted = [(output.name, -1) for output in graph.output]
    while wanted:
        name, consumer = wanted.pop()
        if name in available:
            continue
        if name not in producers:
            user = "the graph returns" if consumer < 0 else f"node '{nodes[consumer].name}' reads"
            raise ModelError(f"{user} '{name}', which nothing produces")
        producer = producers[name]
        if producer not in waits_for:
            waits_for[producer] = set()
            wanted += [(operand, producer) for operand in names_read_by(nodes[producer].proto)]
        if consumer >= 0 and producer not in waits_for[consumer]:
            waits_for[consumer].add(producer)
            consumers[producer].append(consumer)

    ready, order = sorted(position for position, waits in waits_for.items() if not waits), []
    while ready:
        order.append(position := heapq.heappop(ready))
        for consumer in consumers[position]:
            waits_for[consumer].remove(position)
            if not waits_for[consumer]:
                heapq.heappush(ready, consumer)
    if stuck := [position for position, waits in waits_for.items() if waits]:
        raise ModelError(f"the graph has a cycle at or before node '{nodes[min(stuck)].name}'")
    return [nodes[position] for position in order]


def _all_nodes(
    nodes: Iterable[NamedNode], opset: int, local: LocalFunctions
) -> Iterator[tuple[NamedNode, int]]:
    """Each with its opset, and those of a local function once, in place of its calls."""
    pending, seen = [(node, opset) for node in nodes][::-1], set[tuple[str, ...]]()
    while pending:
        (name, proto), opset = pending.pop()
        if (key := local.key_of(proto)) is None:
            yield NamedNode(name, proto), opset
        elif key not in seen and (expansion := local.body_for(proto, opset)) is not None:
            seen.add(key)
            pending += [(NamedNode(name, inner), expansion[1]) for inner in expansion[0].node]
        pending += [(_named(n), opset) for graph in subgraphs_of(proto) for n in graph.node]


def check_operators(nodes: Sequence[NamedNode], opset: int, local: LocalFunctions) -> None:
    """Report every unsupported operator at once."""
    unsupported = defaultdict(list)
    for (name, proto), version in _all_nodes(nodes, opset, local):
        if not is_supported(proto, version):
            prefix = "" if proto.domain in STANDARD_DOMAINS else f"{proto.domain}."
            unsupported[prefix + proto.op_type].append(f"'{name}'")
    if unsupported:
        lines = [
            f"\n  {operator}: node{'s' * (len(names) > 1)} {', '.join(names[:5])}"
            + (f" and {len(names) - 5} more" if len(names) > 5 else "")
            for operator, names in sorted(unsupported.items())
        ]
        raise ModelError(f"the model uses unsupported operators (opset {opset}):" + "".join(lines))
