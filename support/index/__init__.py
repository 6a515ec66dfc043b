"""Integer index expressions: their algebra, their bounds, and the regions they touch."""

from stepwell.support.index.expr import (
    Expr,
    Index,
    ceildiv,
    maximum,
    minimum,
    product,
    substitute,
    variable,
    variables_of,
)
from stepwell.support.index.facts import Facts
from stepwell.support.index.offsets import ravel, unravel, within
from stepwell.support.index.spans import Span, span_of, union
from stepwell.support.index.text import format_condition, format_index

__all__ = [
    "Expr",
    "Facts",
    "Index",
    "Span",
    "ceildiv",
    "format_condition",
    "format_index",
    "maximum",
    "minimum",
    "product",
    "ravel",
    "span_of",
    "substitute",
    "union",
    "unravel",
    "variable",
    "variables_of",
    "within",
]
