"""Reasoning about `min` and `max` operand by operand. It decides more than `Facts`, slowly."""

from stepwell.support.index.expr import Atom, Expr, Index, Max, Min, map_atoms, of_atom
from stepwell.support.index.facts import Facts

_MOST_SPLITS = 4


def proves_by_cases(facts: Facts, condition: Index, splits: int = _MOST_SPLITS) -> bool:
    """Whether `condition >= 0` is sure to hold."""
    if facts.proves(condition):
        return True
    terms = condition.terms if isinstance(condition, Expr) and splits else {}
    extremes = [(atom, scale) for atom, scale in terms.items() if isinstance(atom, Min | Max)]
    if not extremes:
        return False
    # Where both operands must do, each may then choose its own operand of the other extremes.
    atom, scale = max(extremes, key=lambda term: isinstance(term[0], Min) == (term[1] > 0))
    cases = (condition + (operand - of_atom(atom)) * scale for operand in atom.operands)
    combine = all if isinstance(atom, Min) == (scale > 0) else any
    return combine(proves_by_cases(facts, case, splits - 1) for case in cases)


def simplify_by_cases(facts: Facts, index: Index) -> Index:
    """`index` without the operands of `min` and `max` that are never chosen."""

    def simplified(atom: Atom) -> Index:
        if not atom.operands:
            return of_atom(atom)
        operands = [simplify_by_cases(facts, operand) for operand in atom.operands]
        for low, high in (operands, operands[::-1]) if isinstance(atom, Min | Max) else ():
            if proves_by_cases(facts, high - low):
                return low if isinstance(atom, Min) else high
        return atom.rebuild(*operands)

    return map_atoms(index, simplified)
