"""Evaluating a graph in the reference with some of its values given, or more of them shown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from stepwell import reference
from stepwell.dialects import relay
from stepwell.dialects.locations import node_names
from stepwell.dialects.module import entry_of
from stepwell.dialects.relay.graphs import is_straight
from stepwell.dialects.relay.views import computed_parts, results_of
from stepwell.dialects.types import Array
from stepwell.reference.movement import unpack
from stepwell.tools.checking.compare import difference


def calls_of(module: ModuleOp) -> list[relay.CallOp]:
    return [op for op in entry_of(module).body.block.ops if isinstance(op, relay.CallOp)]


@dataclass(frozen=True)
class Sample:
    """What a model is run on."""

    inputs: list[Array]
    weights: reference.Weights

    def evaluate(
        self,
        module: ModuleOp,
        shown: Sequence[SSAValue] | None = None,
        given: Sequence[Sequence[Array]] = (),
    ) -> list[Array]:
        """The outputs, or the `shown` values, with `given` as the results of the first calls."""
        copies: dict[SSAValue, SSAValue] = {}
        block, inputs = entry_of(copy := module.clone(copies)).body.block, list(self.inputs)
        if shown is not None and block.last_op is not None:
            block.last_op.operands = [copies[value] for value in shown]
        for call, arrays in zip(calls_of(copy), given, strict=False):
            for result, array in zip(call.results, arrays, strict=True):
                result.replace_all_uses_with(block.insert_arg(result.type, len(block.args)))
                inputs.append(array)
            block.erase_op(call)
        return reference.run_module(copy, inputs, self.weights)


def _unpackings(array: Array, shape: tuple[int, ...]) -> Iterator[Array]:
    """Each way that `array` could hold a tensor of `shape`, without its spare lanes."""
    if array.shape == shape:
        yield array
    elif array.ndim == len(shape) + 1 and array.size:
        for axis, size in enumerate(shape):
            if array.shape[:-1] == (*shape[:axis], -(-size // array.shape[-1]), *shape[axis + 1 :]):
                yield unpack(array, [axis], shape)


def first_departure(
    original: ModuleOp, fused: ModuleOp, sample: Sample, wrong: Sequence[int], tolerance: float
) -> relay.CallOp | None:
    """The first call, on the way to the `wrong` outputs, whose result is not that of its nodes.

    A rewrite may rightly change an intermediate, as by moving a scale across it. So the search goes
    back from the outputs, and stops at any result that is still one of the original's.
    """
    if not is_straight(fused):
        return None
    sources: dict[str, list[SSAValue]] = {}
    for op in entry_of(original).body.block.ops:
        for node in node_names(op.location):
            sources.setdefault(node, []).extend(op.results)
    values = [value for results in sources.values() for value in results]
    known = dict(zip(values, sample.evaluate(original, values), strict=True))
    calls = calls_of(fused)
    values = [result for call in calls for result in call.results]
    found = dict(zip(values, sample.evaluate(fused, values), strict=True))
    outputs = results_of(entry_of(fused).body.block)
    suspects, first, last = {part for k in wrong for part in computed_parts(outputs[k])}, None, None
    for call in reversed(calls):
        for result in suspects.intersection(call.results):
            own = [known[v] for node in node_names(call.location) for v in sources.get(node, ())]
            pairs = [(got, x) for x in own for got in _unpackings(found[result], x.shape)]
            if all(difference(got, wanted, tolerance) for got, wanted in pairs):
                suspects.update(*map(computed_parts, call.operands))
                first, last = call if pairs else first, last or call
    return first or last
