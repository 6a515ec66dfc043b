"""Index expressions in a normal form: a constant plus integer multiples of atoms.

An `Index` is a plain `int` whenever it is constant, so static shapes need no wrapping, and
Python's `+ - * // %` work on both kinds. Division rounds down and divisors are positive.

The constructors apply the identities that hold for every value of the variables. Those that
need ranges are in `facts.py`.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, TypeAlias


class Atom:
    """A term that is not a sum. Atoms are immutable and compare by structure."""

    __slots__ = ("_hash", "_identity", "operands")

    def __init__(self, identity: Hashable, *operands: Index) -> None:
        self.operands = operands
        self._identity = identity
        self._hash = hash(identity)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._identity == other._identity

    def rebuild(self, *operands: Index) -> Index:
        """The same operation on other operands."""
        raise NotImplementedError


class Variable(Atom):
    """A leaf, identified by any hashable key. A `str` key is a size symbol, never negative."""

    __slots__ = ("key",)

    def __init__(self, key: Hashable) -> None:
        super().__init__(key)
        self.key: Any = key


class FloorDiv(Atom):
    def __init__(self, dividend: Index, divisor: Index) -> None:
        super().__init__((dividend, divisor), dividend, divisor)

    def rebuild(self, *operands: Index) -> Index:
        return floordiv(*operands)


class Mod(Atom):
    def __init__(self, dividend: Index, divisor: Index) -> None:
        super().__init__((dividend, divisor), dividend, divisor)

    def rebuild(self, *operands: Index) -> Index:
        return mod(*operands)


class Min(Atom):
    def __init__(self, *operands: Index) -> None:
        super().__init__(frozenset(operands), *operands)

    def rebuild(self, *operands: Index) -> Index:
        return minimum(*operands)


class Max(Atom):
    def __init__(self, *operands: Index) -> None:
        super().__init__(frozenset(operands), *operands)

    def rebuild(self, *operands: Index) -> Index:
        return maximum(*operands)


class Product(Atom):
    """Two or more other atoms multiplied together."""

    def __init__(self, factors: list[Atom]) -> None:
        super().__init__(frozenset(Counter(factors).items()), *map(of_atom, factors))
        self.factors = factors

    def rebuild(self, *operands: Index) -> Index:
        return product(operands)


class Expr:
    """`constant + sum(coefficient * atom)`, with at least one term. `==` compares structure."""

    __slots__ = ("_hash", "constant", "terms")

    def __init__(self, terms: dict[Atom, int], constant: int = 0) -> None:
        self.terms = terms
        self.constant = constant
        self._hash: int | None = None

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash((frozenset(self.terms.items()), self.constant))
        return self._hash

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Expr)
            and self.constant == other.constant
            and self.terms == other.terms
        )

    def __repr__(self) -> str:
        from stepwell.support.index.text import format_index

        return format_index(self)

    def __add__(self, other: Index) -> Index:
        if isinstance(other, Expr):
            terms = dict(self.terms)
            for atom, coefficient in other.terms.items():
                terms[atom] = terms.get(atom, 0) + coefficient
            return linear(terms, self.constant + other.constant)
        return Expr(self.terms, self.constant + other) if other else self

    def __mul__(self, other: Index) -> Index:
        if not isinstance(other, Expr):
            if other == 1:
                return self
            return linear({a: c * other for a, c in self.terms.items()}, self.constant * other)
        total = self * other.constant + Expr(other.terms) * self.constant
        for left, left_coefficient in self.terms.items():
            for right, right_coefficient in other.terms.items():
                atom = Product(_factors(left) + _factors(right))
                total += Expr({atom: left_coefficient * right_coefficient})
        return total

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Index:
        return self * -1

    def __sub__(self, other: Index) -> Index:
        return self + -other

    def __rsub__(self, other: int) -> Index:
        return -self + other

    def __floordiv__(self, other: Index) -> Index:
        return floordiv(self, other)

    def __rfloordiv__(self, other: int) -> Index:
        return floordiv(other, self)

    def __mod__(self, other: Index) -> Index:
        return mod(self, other)

    def __rmod__(self, other: int) -> Index:
        return mod(other, self)


Index: TypeAlias = int | Expr


def linear(terms: Mapping[Atom, int], constant: int = 0) -> Index:
    # A plain copy reuses the keys' hashes.
    nonzero = dict(terms) if all(terms.values()) else {a: c for a, c in terms.items() if c}
    return Expr(nonzero, constant) if nonzero else constant


def of_atom(atom: Atom) -> Expr:
    return Expr({atom: 1})


def as_atom(index: Index) -> Atom | None:
    """The atom, if `index` is exactly one."""
    if isinstance(index, Expr) and not index.constant and len(index.terms) == 1:
        ((atom, coefficient),) = index.terms.items()
        if coefficient == 1:
            return atom
    return None


def variable(key: Hashable) -> Expr:
    return of_atom(Variable(key))


def product(factors: Iterable[Index]) -> Index:
    total: Index = 1
    for factor in factors:
        total *= factor
    return total


def _factors(atom: Atom) -> list[Atom]:
    return atom.factors if isinstance(atom, Product) else [atom]


def split_multiples(index: Index, divisor: Index) -> tuple[Index, Index]:
    """`(q, r)` with `index == q * divisor + r`, where `q` takes the evident multiples."""
    if isinstance(divisor, int):
        if divisor <= 0:
            raise ValueError(f"an index can only be divided by a positive number, not {divisor}")
        if isinstance(index, int):
            return divmod(index, divisor)
        whole = {a: c // divisor for a, c in index.terms.items() if c % divisor == 0}
        rest = {a: c for a, c in index.terms.items() if c % divisor}
        return linear(whole, index.constant // divisor), linear(rest, index.constant % divisor)
    if isinstance(index, int) or divisor.constant or len(divisor.terms) > 1:
        return (1, 0) if index == divisor else (0, index)
    ((divisor_atom, scale),) = divisor.terms.items()
    needed = Counter(_factors(divisor_atom))
    quotient: Index = 0
    for atom, coefficient in index.terms.items():
        present = Counter(_factors(atom))
        if coefficient % scale == 0 and needed <= present:
            quotient += product(map(of_atom, (present - needed).elements())) * (
                coefficient // scale
            )
    return quotient, index - quotient * divisor


def floordiv(dividend: Index, divisor: Index) -> Index:
    quotient, rest = split_multiples(dividend, divisor)
    if isinstance(divisor, Expr):
        return quotient if rest == 0 else quotient + of_atom(FloorDiv(rest, divisor))
    if isinstance(rest, int):
        return quotient
    if (common := math.gcd(divisor, *rest.terms.values())) > 1:
        return quotient + split_multiples(rest, common)[0] // (divisor // common)
    for atom, coefficient in rest.terms.items():
        if isinstance(atom, FloorDiv | Mod) and isinstance(size := atom.operands[1], int):
            x, others = atom.operands[0], rest - of_atom(atom)
            if isinstance(atom, FloorDiv) and coefficient == 1:
                # (x // a + y) // b == (x + y * a) // (a * b)
                return quotient + (x + others * size) // (size * divisor)
            if isinstance(atom, Mod) and others == 0 and size % divisor == 0:
                # x % (a * b) // a == x // a % b
                return quotient + x // divisor % (size // divisor)
    return quotient + of_atom(FloorDiv(rest, divisor))


def mod(dividend: Index, divisor: Index) -> Index:
    rest = split_multiples(dividend, divisor)[1]
    if isinstance(divisor, Expr):
        return 0 if rest == 0 else of_atom(Mod(rest, divisor))
    if isinstance(rest, int):
        return rest
    if (common := math.gcd(divisor, *rest.terms.values())) > 1:
        scaled, offset = split_multiples(rest, common)
        return scaled % (divisor // common) * common + offset
    for atom, coefficient in rest.terms.items():
        if isinstance(atom, Mod) and isinstance(size := atom.operands[1], int):
            if coefficient * size % divisor == 0:  # the inner mod only drops multiples of divisor
                return (rest + (atom.operands[0] - of_atom(atom)) * coefficient) % divisor
    return of_atom(Mod(rest, divisor))


def ceildiv(dividend: Index, divisor: Index) -> Index:
    return (dividend + divisor - 1) // divisor


def minimum(a: Index, b: Index) -> Index:
    if isinstance(difference := a - b, int):
        return a if difference <= 0 else b
    return of_atom(Min(a, b))


def maximum(a: Index, b: Index) -> Index:
    if isinstance(difference := a - b, int):
        return a if difference >= 0 else b
    return of_atom(Max(a, b))


def map_atoms(index: Index, replace: Callable[[Atom], Index]) -> Index:
    """`index` with each top-level atom replaced."""
    if isinstance(index, int):
        return index
    terms: dict[Atom, int] = {}
    constant = index.constant
    for atom, coefficient in index.terms.items():
        new = replace(atom)
        if isinstance(new, int):
            constant += coefficient * new
            continue
        constant += coefficient * new.constant
        for new_atom, scale in new.terms.items():
            terms[new_atom] = terms.get(new_atom, 0) + coefficient * scale
    return linear(terms, constant)


def substitute(index: Index, values: Mapping[Any, Index]) -> Index:
    """Replace variables, by key, all at once. With every variable given, this evaluates."""

    def replace(atom: Atom) -> Index:
        if isinstance(atom, Variable):
            return values[atom.key] if atom.key in values else of_atom(atom)
        return atom.rebuild(*(map_atoms(operand, replace) for operand in atom.operands))

    if isinstance(index, int):
        return index
    # Most indices are one variable, which needs no sum made.
    return replace(atom) if (atom := as_atom(index)) else map_atoms(index, replace)


def variables_of(*indices: Index) -> list[Any]:
    """The keys of the variables, in order of first appearance."""
    found: dict[Hashable, None] = {}

    def visit(index: Index) -> None:
        for atom in index.terms if isinstance(index, Expr) else ():
            if isinstance(atom, Variable):
                found[atom.key] = None
            for operand in atom.operands:
                visit(operand)

    for index in indices:
        visit(index)
    return list(found)


def coefficient_of(index: Index, key: Hashable) -> int | None:
    """`k` if `index` is `k * variable(key)` plus terms free of that variable, else None."""
    if isinstance(index, int):
        return 0
    coefficient = index.terms.get(Variable(key), 0)
    return None if key in variables_of(index - variable(key) * coefficient) else coefficient
