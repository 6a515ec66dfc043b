"""What is known about index variables at some point, and the simplifications that allows.

Every answer is conservative: a bound that cannot be found is infinite, and a condition that
cannot be decided is None. A condition is an `Index` read as `index >= 0`.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import NamedTuple

from stepwell.support.index.expr import (
    Atom,
    Expr,
    FloorDiv,
    Index,
    Max,
    Min,
    Mod,
    Product,
    Variable,
    as_atom,
    linear,
    map_atoms,
    of_atom,
    product,
    split_multiples,
    variable,
)


class Interval(NamedTuple):
    """Inclusive bounds. Each is an `int` or an infinity."""

    low: float
    high: float

    def meet(self, other: Interval) -> Interval:
        return Interval(max(self.low, other.low), min(self.high, other.high))

    def plus(self, other: Interval) -> Interval:
        return Interval(self.low + other.low, self.high + other.high)

    def scaled(self, factor: int) -> Interval:
        low, high = self.low * factor, self.high * factor
        return Interval(low, high) if factor > 0 else Interval(high, low)

    def times(self, other: Interval) -> Interval:
        corners = [a * b if a and b else 0 for a in self for b in other]
        return Interval(min(corners), max(corners))


EVERYTHING = Interval(-math.inf, math.inf)


def normalize_condition(condition: Index) -> Index:
    """An equivalent condition whose coefficients have no common factor."""
    if isinstance(condition, int):
        return condition
    return split_multiples(condition, math.gcd(*condition.terms.values()))[0]


def _multiple_of(index: Expr, part: Expr) -> int:
    """`k` if every term of `k * part` stands in `index`, else 0."""
    first, coefficient = next(iter(part.terms.items()))
    scale = index.terms.get(first, 0) // coefficient
    if scale and all(index.terms.get(atom) == scale * c for atom, c in part.terms.items()):
        return scale
    return 0


class Facts:
    """An immutable set of ranges, on single atoms and on sums such as `4 * outer + inner`."""

    def __init__(self) -> None:
        self._atoms: dict[Atom, Interval] = {}
        self._sums: dict[Expr, Interval] = {}
        self._bounds: dict[Atom, Interval] = {}
        self._simplified: dict[Atom, Index] = {}

    def with_range(self, key: Hashable, begin: Index, end: Index) -> Facts:
        """These facts, and `begin <= variable(key) < end`."""
        index = variable(key)
        facts = self.assuming(index - begin, end - 1 - index)
        facts._narrow(index, Interval(self.bounds(begin).low, self.bounds(end).high - 1))
        return facts

    def assuming(self, *conditions: Index) -> Facts:
        facts = Facts()
        facts._atoms, facts._sums = dict(self._atoms), dict(self._sums)
        for condition in conditions:
            facts._assume(condition)
        return facts

    def _assume(self, condition: Index) -> None:
        condition = normalize_condition(condition)
        if isinstance(condition, int):
            return
        for atom, coefficient in condition.terms.items():
            if isinstance(atom, Min if coefficient > 0 else Max):  # it holds for either operand
                for operand in atom.operands:
                    self._assume(condition + (operand - of_atom(atom)) * coefficient)
                return
        self._narrow(Expr(condition.terms), Interval(-condition.constant, math.inf))

    def _narrow(self, terms: Expr, interval: Interval) -> None:
        if len(terms.terms) == 1:
            ((atom, sign),) = terms.terms.items()
            self._atoms[atom] = self._atoms.get(atom, EVERYTHING).meet(interval.scaled(sign))
            return
        negated = Expr({atom: -c for atom, c in terms.terms.items()})
        if negated in self._sums:
            terms, interval = negated, interval.scaled(-1)
        self._sums[terms] = self._sums.get(terms, EVERYTHING).meet(interval)

    # Bounds

    def bounds(self, index: Index) -> Interval:
        if isinstance(index, int):
            return Interval(index, index)
        best = self._termwise_bounds(index)
        for known, interval in self._sums.items():
            if scale := _multiple_of(index, known):
                rest = self._termwise_bounds(index - known * scale)
                best = best.meet(interval.scaled(scale).plus(rest))
        return best

    def _termwise_bounds(self, index: Index) -> Interval:
        if isinstance(index, int):
            return Interval(index, index)
        total = Interval(index.constant, index.constant)
        for atom, coefficient in index.terms.items():
            if atom not in self._bounds:
                self._bounds[atom] = self._atom_bounds(atom).meet(self._atoms.get(atom, EVERYTHING))
            total = total.plus(self._bounds[atom].scaled(coefficient))
        return total

    def _atom_bounds(self, atom: Atom) -> Interval:
        if isinstance(atom, Variable):
            return Interval(0, math.inf) if isinstance(atom.key, str) else EVERYTHING
        a, b, *others = map(self.bounds, atom.operands)
        if isinstance(atom, Min):
            return Interval(min(a.low, b.low), min(a.high, b.high))
        if isinstance(atom, Max):
            return Interval(max(a.low, b.low), max(a.high, b.high))
        if isinstance(atom, Mod):
            return Interval(0, min(b.high - 1, a.high if a.low >= 0 else math.inf))
        if isinstance(atom, FloorDiv):
            if isinstance(divisor := atom.operands[1], int):
                return Interval(*(end if math.isinf(end) else end // divisor for end in a))
            return Interval(min(a.low, 0), max(a.high, 0))
        for factor in (b, *others):
            a = a.times(factor)
        return a

    def decide(self, condition: Index) -> bool | None:
        """Whether `condition >= 0` holds always (True), never (False), or is not known to."""
        low, high = self.bounds(condition)
        return True if low >= 0 else False if high < 0 else None

    def proves(self, condition: Index) -> bool:
        return self.decide(condition) is True

    # Simplification

    def simplify(self, index: Index) -> Index:
        """An expression with the same value wherever the facts hold."""
        index = _rejoin_digits(map_atoms(index, self._simplify_atom))
        for known, interval in self._sums.items():
            if isinstance(index, Expr) and (scale := _multiple_of(index, known)):
                low, high = interval.meet(self._termwise_bounds(known))
                if low == high:
                    index += (int(low) - known) * scale
        return index

    def _simplify_atom(self, atom: Atom) -> Index:
        if atom not in self._simplified:
            low, high = self._termwise_bounds(of_atom(atom))
            if low == high:
                result: Index = int(low)
            elif isinstance(atom, Variable):
                result = of_atom(atom)
            else:
                operands = [self.simplify(operand) for operand in atom.operands]
                if isinstance(atom, FloorDiv | Mod) and self.bounds(operands[1]).high <= 0:
                    return of_atom(atom)  # under a loop that never runs
                result = map_atoms(atom.rebuild(*operands), self._apply_ranges)
            self._simplified[atom] = result
        return self._simplified[atom]

    def _apply_ranges(self, atom: Atom) -> Index:
        if isinstance(atom, Min | Max):
            a, b = atom.operands
            if self.proves(b - a):
                return a if isinstance(atom, Min) else b
            if self.proves(a - b):
                return b if isinstance(atom, Min) else a
        elif isinstance(atom, FloorDiv | Mod) and (parts := self._divmod(*atom.operands)):
            return parts[isinstance(atom, Mod)]
        return of_atom(atom)

    def _divmod(self, dividend: Index, divisor: Index) -> tuple[Index, Index] | None:
        """A simpler quotient and remainder, if ranges give one."""
        if isinstance(divisor, Expr) or isinstance(dividend, int):
            within = self.proves(dividend) and self.proves(divisor - 1 - dividend)
            return (0, dividend) if within else None
        # With dividend == unit * high + low and 0 <= low < unit, low cannot carry.
        units = {divisor, *(math.gcd(divisor, c) for c in dividend.terms.values())} - {1}
        for unit in sorted(units, reverse=True):
            high, low = split_multiples(dividend, unit)
            least, most = self.bounds(low)
            if math.isfinite(least) and math.isfinite(most) and least // unit == most // unit:
                carry, count = int(least) // unit, divisor // unit
                high, low = high + carry, low - carry * unit
                return self.simplify(high // count), self.simplify(high % count) * unit + low
        return None


def _rejoin_digits(index: Index) -> Index:
    """`x // c * c + x % c` is `x`, and `x // c % b * c + x % c` is `x % (b * c)`."""
    if isinstance(index, int) or len(index.terms) < 2:
        return index
    for atom, coefficient in index.terms.items():
        if not isinstance(atom, Mod):
            continue
        x, size = atom.operands
        quotient = x // size
        digits = (quotient * size + of_atom(atom)) * coefficient
        if isinstance(digits, Expr) and _multiple_of(index, Expr(digits.terms)) == 1:
            return _rejoin_digits(index - digits + x * coefficient)
        if not isinstance(size, int):
            continue
        for other, other_coefficient in index.terms.items():
            if isinstance(other, Mod) and other_coefficient == coefficient * size:
                count = other.operands[1]
                if other != atom and isinstance(count, int) and as_atom(quotient % count) == other:
                    both = linear({atom: coefficient, other: other_coefficient})
                    return _rejoin_digits(index - both + x % (size * count) * coefficient)
    return _rejoin_scaled_digits(index)


def _factors_in(index: Index) -> list[Atom]:
    atoms = index.terms if isinstance(index, Expr) else ()
    return [f for atom in atoms for f in (atom.factors if isinstance(atom, Product) else [atom])]


def _rejoin_scaled_digits(index: Expr) -> Index:
    """The same where symbols multiply the digits: `x % c` is `x - x // c * c`, if that cancels."""
    scaled = [f for a in index.terms if isinstance(a, Product) for f in a.factors]
    for digit in dict.fromkeys(factor for factor in scaled if isinstance(factor, Mod)):
        x, size = digit.operands
        rest = x - x // size * size
        joined = sum(
            (
                product(rest if f == digit else of_atom(f) for f in _factors_in(of_atom(atom))) * c
                for atom, c in index.terms.items()
            ),
            start=index.constant,
        )
        quotients = {f for f in _factors_in(x // size) if isinstance(f, FloorDiv)}
        if quotients and quotients.isdisjoint(_factors_in(joined)):
            return _rejoin_digits(joined)
    return index
