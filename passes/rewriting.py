"""Driving rewrite patterns so that new ops keep the location of what they replace."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import (
    PatternRewriter,
    PatternRewriterListener,
    PatternRewriteWalker,
    RewritePattern,
)

from stepwell.dialects.external import is_external
from stepwell.dialects.locations import stamp
from stepwell.dialects.relay import RelayOp
from stepwell.support.errors import StepwellError


@dataclass
class _FirstMatch(RewritePattern):
    patterns: Sequence[RewritePattern]
    matched: Operation

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if is_external(op.parent_op()):
            return
        # Patterns count uses, so a Relay op must go as soon as it is dead.
        if isinstance(op, RelayOp) and op.results[0].first_use is None:
            rewriter.erase(op)
            return
        self.matched = op
        for pattern in self.patterns:
            pattern.match_and_rewrite(op, rewriter)
            if rewriter.has_done_action:
                return

    def locate(self, op: Operation) -> None:
        stamp(op, self.matched.location)


def rewrite(module: ModuleOp, *patterns: RewritePattern, repeat: bool = True) -> None:
    """Apply the first matching pattern to each op; with `repeat`, until nothing matches."""
    applier = _FirstMatch(patterns, module)
    listener = PatternRewriterListener(operation_insertion_handler=[applier.locate])
    walker = PatternRewriteWalker(applier, apply_recursively=repeat, listener=listener)
    try:
        walker.rewrite_module(module)
    except StepwellError as error:
        error.__notes__ = []  # xDSL attaches the whole module
        raise
