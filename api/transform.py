"""How much to optimise."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from stepwell._scopes import Scoped
from stepwell.lowering.pipelines import Options
from stepwell.support.errors import StepwellError

__all__ = ["PassContext"]

_TVM_PASSES: dict[str, tuple[str, ...]] = {
    "AlterOpLayout": ("relay-pack-layouts",),
    "DeadCodeElimination": ("relay-dce",),
    "EliminateCommonSubexpr": ("relay-cse",),
    "FoldConstant": ("relay-fold-constants",),
    "FoldScaleAxis": ("relay-fold-scales",),
    "FuseOps": ("relay-fuse-ops",),
    "SimplifyInference": ("relay-simplify-inference",),
    "tir.CommonSubexprElimTIR": (),
    "tir.LoopPartition": ("tir-partition-loops",),
    "tir.Simplify": ("tir-simplify",),
    "tir.VectorizeLoop": ("tir-vectorize",),
}


class PassContext(Scoped):
    """`with PassContext(opt_level=3): ...` sets how `relay.build` optimises."""

    def __init__(
        self,
        opt_level: int = 2,
        *,
        disabled_pass: Iterable[str] | None = None,
        config: Mapping[str, object] | None = None,
        instruments: Sequence[object] | None = None,
    ) -> None:
        config = dict(config or {})
        self._check_bounds = bool(config.pop("tir.instrument_bound_checkers", False))
        if config:
            raise StepwellError(
                f"config option '{next(iter(config))}' is not supported; use disabled_pass"
            )
        if instruments:
            raise StepwellError(
                "instruments are not supported; run single passes with stepwell-opt"
            )
        self.opt_level = opt_level
        self.disabled_pass = (
            [disabled_pass] if isinstance(disabled_pass, str) else list(disabled_pass or ())
        )
        self._options(None)

    @classmethod
    def current(cls) -> PassContext:
        """The innermost context; outside any, one that optimises fully."""
        return cls._innermost() or cls(opt_level=3)

    def _options(self, target: str | None) -> Options:
        disabled = (own for name in self.disabled_pass for own in _TVM_PASSES.get(name, (name,)))
        return Options(target, self.opt_level, frozenset(disabled), self._check_bounds)
