"""Patterns over Relay ops, as back ends write them, and the search for their matches."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from xdsl.ir import Block, SSAValue
from xdsl.irdl import VariadicDef

from stepwell.dialects import relay
from stepwell.dialects.external import Matched
from stepwell.dialects.settings import settings_of
from stepwell.dialects.text import default_context
from stepwell.passes.relay.external_views import Match, Viewer
from stepwell.support.errors import IRError, suggest

_COMMUTATIVE = ("relay.add", "relay.multiply")


def is_fixed(value: SSAValue) -> bool:
    """A back end is given no other tensors."""
    type_ = relay.tensor_type(value)
    return not type_.symbols and type_.size != 0


class _Search(NamedTuple):
    pattern: str
    block: Block | None
    viewer: Viewer


class _Found(NamedTuple):
    """A match so far. It is never changed, so the search can go back to it."""

    values: Mapping[Pattern | str, SSAValue] = {}
    ops: tuple[relay.RelayOp, ...] = ()
    inputs: frozenset[SSAValue] = frozenset()

    def binding(self, key: Pattern | str | None, value: SSAValue) -> _Found | None:
        if key is None:
            return self
        if self.values.get(key, value) is not value:
            return None
        return self._replace(values={**self.values, key: value})

    @property
    def named(self) -> dict[str, SSAValue]:
        return {key: value for key, value in self.values.items() if isinstance(key, str)}

    def ops_behind(self, value: SSAValue) -> list[relay.RelayOp]:
        needed, ops = {value}, []
        for inner in reversed(self.ops):
            if inner.result in needed:
                needed.update(inner.operands)
                ops.append(inner)
        return ops[::-1]


class Pattern(ABC):
    """Describes a tensor by how it is computed. `a | b` is either, and prefers `a`.

    A pattern or a name that appears twice stands for the same tensor.
    """

    def __or__(self, other: Pattern) -> Pattern:
        return _Either(self, _checked(other))

    def optional(self, tail: Callable[[Pattern], Pattern]) -> Pattern:
        """`tail(self)` if that matches, and otherwise this alone."""
        return _checked(tail(self)) | self

    def where(self, predicate: Callable[[Match], object]) -> Pattern:
        """Only the matches of this pattern for which the predicate holds."""
        if not callable(predicate):
            raise IRError(f"where takes a function of a match, not {predicate!r}")
        return _Where(self, predicate)

    @abstractmethod
    def _extend(self, value: SSAValue, found: _Found, search: _Search) -> Iterator[_Found]: ...

    def _matches(self, value: SSAValue, found: _Found, search: _Search) -> Iterator[_Found]:
        """Each way in which `value` fits, best first."""
        if is_fixed(value) and (bound := found.binding(self, value)) is not None:
            yield from self._extend(value, bound, search)


def _checked(pattern: Pattern) -> Pattern:
    if not isinstance(pattern, Pattern):
        raise IRError(f"expected a pattern, such as codegen.wildcard(), not {pattern!r}")
    return pattern


@dataclass(frozen=True, eq=False)
class _Input(Pattern):
    name: str | None
    only_weights: bool

    def _extend(self, value: SSAValue, found: _Found, search: _Search) -> Iterator[_Found]:
        if not self.only_weights or search.viewer.is_weight(value):
            if (bound := found.binding(self.name, value)) is not None:
                yield bound._replace(inputs=bound.inputs | {value})


@dataclass(frozen=True, eq=False)
class _Op(Pattern):
    op_name: str
    operands: Sequence[Pattern]
    name: str | None
    attrs: Mapping[str, Any]

    def _extend(self, value: SSAValue, found: _Found, search: _Search) -> Iterator[_Found]:
        owner = value.owner
        if not isinstance(owner, relay.RelayOp) or owner.name != self.op_name or owner.symbols:
            return
        if owner.parent is not search.block or len(owner.operands) != len(self.operands):
            return
        settings, bound = settings_of(owner), found.binding(self.name, value)
        if bound is None or any(settings[key] != wanted for key, wanted in self.attrs.items()):
            return
        orders = [self.operands, self.operands[::-1]][: 1 + (owner.name in _COMMUTATIVE)]
        for order in orders:
            for whole in _all_of(list(zip(order, owner.operands, strict=True)), bound, search):
                yield whole if owner in whole.ops else whole._replace(ops=(*whole.ops, owner))


def _all_of(
    pairs: Sequence[tuple[Pattern, SSAValue]], found: _Found, search: _Search
) -> Iterator[_Found]:
    if not pairs:
        yield found
        return
    pattern, value = pairs[0]
    for partial in pattern._matches(value, found, search):
        yield from _all_of(pairs[1:], partial, search)


@dataclass(frozen=True, eq=False)
class _Either(Pattern):
    first: Pattern
    second: Pattern

    def _extend(self, value: SSAValue, found: _Found, search: _Search) -> Iterator[_Found]:
        yield from self.first._matches(value, found, search)
        yield from self.second._matches(value, found, search)


@dataclass(frozen=True, eq=False)
class _Where(Pattern):
    inner: Pattern
    predicate: Callable[[Match], object]

    def _extend(self, value: SSAValue, found: _Found, search: _Search) -> Iterator[_Found]:
        for whole in self.inner._matches(value, found, search):
            ops = whole.ops_behind(value)
            if self.predicate(search.viewer.match(search.pattern, ops, value, whole.named)):
                yield whole


def _checked_name(name: str | None) -> str | None:
    if name is not None and not (isinstance(name, str) and name.isidentifier()):
        raise IRError(f"a name in a pattern must be an identifier, not {name!r}")
    return name


def wildcard(name: str | None = None) -> Pattern:
    """Any tensor. It becomes an input of the match."""
    return _Input(_checked_name(name), only_weights=False)


def weight(name: str | None = None) -> Pattern:
    """An input that is the same in every run: a weight, a constant, or something made of them."""
    return _Input(_checked_name(name), only_weights=True)


def op(op_name: str, /, *operands: Pattern, name: str | None = None, **attrs: Any) -> Pattern:
    """The result of that op on such operands, with these values of its attributes."""
    known = {o.name: o for o in default_context().loaded_ops if issubclass(o, relay.RelayOp)}
    if op_name not in known:
        raise IRError(f"there is no op '{op_name}'" + suggest(str(op_name), known))
    definition = known[op_name].get_irdl_definition()
    if not definition.operands:
        raise IRError(f"{op_name} has no operands; match it with codegen.weight()")
    single = not any(isinstance(operand, VariadicDef) for _, operand in definition.operands)
    if single and len(operands) != len(definition.operands):
        raise IRError(f"{op_name} takes {len(definition.operands)} operand(s), not {len(operands)}")
    for key in sorted(attrs.keys() - definition.properties.keys()):
        raise IRError(f"{op_name} has no attribute '{key}'" + suggest(key, definition.properties))
    wanted = {key: tuple(v) if isinstance(v, list) else v for key, v in attrs.items()}
    return _Op(op_name, tuple(map(_checked, operands)), _checked_name(name), wanted)


def match_at(root: relay.RelayOp, name: str, pattern: Pattern, viewer: Viewer) -> Matched | None:
    """The best match that ends in `root`, and hides no value that anything else needs."""
    for found in pattern._matches(root.result, _Found(), _Search(name, root.parent, viewer)):
        hidden = [inner.result for inner in found.ops[:-1]]
        needed = any(use.operation not in found.ops for value in hidden for use in value.uses)
        if found.ops and not needed and found.inputs.isdisjoint(hidden):
            return Matched(name, found.ops, found.named)
    return None
