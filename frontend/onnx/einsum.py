"""The converter for Einsum: transposes around one batched matrix product for each operand."""

import re
from collections.abc import Container, Sequence
from typing import NamedTuple

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.frontend.onnx.agreement import agreeing
from stepwell.frontend.onnx.node import Node, converts
from stepwell.support.index import Index, product


class _Term(NamedTuple):
    tensor: Tensor
    labels: list[str]
    """One for each axis. Those that `...` stands for are numbers, counted back from its end."""

    def sizes(self, labels: Sequence[str]) -> list[Index]:
        return [self.tensor.shape[self.labels.index(label)] for label in labels]

    def arranged(self, labels: Sequence[str]) -> Tensor:
        return self.tensor.transpose([self.labels.index(label) for label in labels])

    def summed_to(self, wanted: Container[str]) -> "_Term":
        kept = [label for label in self.labels if label in wanted]
        axes = [axis for axis, label in enumerate(self.labels) if label not in wanted]
        return _Term(self.tensor.reduce("sum", axes).reshape(self.sizes(kept)), kept)


def _labels(node: Node, text: str, unnamed: int) -> list[str]:
    if not re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", text):
        node.refuse(f"'{text}' is not a term of an equation")
    before, dots, after = text.partition("...")
    labels = [*before, *map(str, range(unnamed if dots else 0, 0, -1)), *after]
    if len(set(labels)) != len(labels):
        node.refuse(f"'{text}' repeats a label; diagonals are not supported")
    return labels


def _multiply(a: _Term, b: _Term, wanted: set[str]) -> _Term:
    # An axis of 1 broadcasts, so the other operand can be summed along that label on its own.
    shared = [label for label in a.labels if label in b.labels]
    sizes = zip(shared, a.sizes(shared), b.sizes(shared), strict=True)
    paired = {label for label, m, n in sizes if m == n or 1 not in (m, n)}
    a, b = (term.summed_to(wanted | paired) for term in (a, b))
    batch = [label for label in a.labels if label in b.labels and label in wanted]
    summed = [label for label in a.labels if label not in wanted]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]

    def matrices(term: _Term, down: list[str], across: list[str]) -> Tensor:
        shape = [*term.sizes(batch), product(term.sizes(down)), product(term.sizes(across))]
        return term.arranged(batch + down + across).reshape(shape)

    if a.sizes(summed) != b.sizes(summed):
        label = next(label for label in summed if a.sizes([label]) != b.sizes([label]))
        raise ValueError(f"the sizes of {label if label.isalpha() else '...'} differ")
    result = matrices(a, rows, summed).apply(relay.MatmulOp, matrices(b, summed, columns))
    shape = [*result.shape[:-2], *a.sizes(rows), *b.sizes(columns)]
    return _Term(result.reshape(shape), batch + rows + columns)


@converts("Einsum")
def _einsum(node: Node, *inputs: Tensor) -> Tensor:
    left, arrow, right = node.get("equation").replace(" ", "").partition("->")
    if len(texts := left.split(",")) != len(inputs):
        node.refuse(f"'{left}' has {len(texts)} terms, but there are {len(inputs)} inputs")
    unnamed = [x.rank - len(text.replace("...", "")) for x, text in zip(inputs, texts, strict=True)]
    terms = [_Term(x, _labels(node, texts[k], unnamed[k])) for k, x in enumerate(inputs)]
    if any(len(term.labels) != term.tensor.rank for term in terms):
        node.refuse(f"'{left}' does not label each axis of the inputs")
    labels = [term.labels for term in terms]
    terms = list(map(_Term, agreeing(node, inputs, labels), labels))
    if not arrow:
        right = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    output = _labels(node, right, max(unnamed))
    if unknown := [label for label in output if label not in left and label.isalpha()]:
        node.refuse(f"the result has the label {unknown[0]}, which no input has")
    result = terms.pop(0)
    while terms:
        factor = terms.pop(0)
        result = _multiply(result, factor, set(output).union(*(term.labels for term in terms)))
    return result.summed_to(output).arranged(output)
