"""Passes, and the context that says which of them run."""

from __future__ import annotations

import contextlib
import functools
import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from stepwell._ir_module import IRModule
from stepwell._scopes import Scoped
from stepwell.dialects import relay
from stepwell.dialects.module import TARGET
from stepwell.lowering.pipelines import PASSES, STEPS, Level, Observer, Options, level_of, run_pass
from stepwell.support.errors import StepwellError, StepwellWarning, suggest

__all__ = ["Pass", "PassContext", "PrintIR", "Sequential", "from_xdsl", "module_pass"]

_TVM_PASSES: dict[str, tuple[str, ...]] = {
    "AlterOpLayout": ("relay-pack-layouts",),
    "DeadCodeElimination": ("relay-dce",),
    "EliminateCommonSubexpr": ("relay-cse",),
    "FoldConstant": ("relay-fold-constants",),
    "FoldScaleAxis": ("relay-fold-scales",),
    "FuseOps": ("relay-fuse-ops",),
    "InferType": (),
    "SimplifyInference": ("relay-simplify-inference",),
    "tir.CommonSubexprElimTIR": (),
    "tir.LoopPartition": ("tir-partition-loops",),
    "tir.Simplify": ("tir-simplify",),
    "tir.VectorizeLoop": ("tir-vectorize",),
}
_CHECK_BOUNDS, _ADD_PASS = "tir.instrument_bound_checkers", "stepwell.add_pass"
_CONFIG_KEYS = (_CHECK_BOUNDS, _ADD_PASS, "relay.backend.use_auto_scheduler")
"""The last changes nothing, since a record says which kind of schedule it holds."""
_LEVELS = {level.name.lower().replace("_", "-"): level for level in Level if level < Level.LLVM}
_created_names: set[str] = set()
"""Of every `Pass` so far, so that a context can tell a user's pass from a misspelling."""


def _names(given: Iterable[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def _own_names(names: Iterable[str]) -> set[str]:
    """The passes of the lowering that these names stand for, and any unknown names."""
    known = (name for name in names if name in _TVM_PASSES | PASSES or name not in _created_names)
    return {own for name in known for own in _TVM_PASSES.get(name, (name,))}


class PassContext(Scoped):
    """`with PassContext(opt_level=3): ...` sets which passes run, and what watches them."""

    def __init__(
        self,
        opt_level: int = 2,
        required_pass: Iterable[str] | None = None,
        disabled_pass: Iterable[str] | None = None,
        instruments: Sequence[Observer] | None = None,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        self.opt_level, self.config = opt_level, dict(config or {})
        self.required_pass, self.disabled_pass = _names(required_pass), _names(disabled_pass)
        single = not isinstance(instruments, Iterable | None)
        self.instruments: list[Any] = [instruments] if single else list(instruments or ())
        for key in self.config:
            if key not in _CONFIG_KEYS:
                raise StepwellError(
                    f"config option '{key}' is not supported; use disabled_pass, "
                    f"'{_ADD_PASS}' or '{_CHECK_BOUNDS}'"
                )
        for instrument in self.instruments:
            if not isinstance(instrument, Observer):
                raise StepwellError(
                    f"instruments must be instances from stepwell.instrument, not {instrument!r}"
                )
        for name in sorted(_own_names(self.required_pass) - set(PASSES)):
            known = [*_TVM_PASSES, *PASSES, *_created_names]
            raise StepwellError(f"unknown pass '{name}'" + suggest(name, known))
        self._options(None)

    def __enter__(self) -> Self:
        self._tell_instruments("enter_pass_ctx")
        return super().__enter__()

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        if exception[0] is None:
            self._tell_instruments("exit_pass_ctx")
            return
        # Instruments must still clean up, but what they miss is only an effect of the exception.
        with warnings.catch_warnings(), contextlib.suppress(StepwellError):
            warnings.simplefilter("ignore", StepwellWarning)
            self._tell_instruments("exit_pass_ctx")

    def override_instruments(self, instruments: Sequence[Observer] | None) -> None:
        """Inside the context, end the present instruments and begin these."""
        checked = PassContext(instruments=instruments).instruments
        self._tell_instruments("exit_pass_ctx")
        self.instruments = checked
        self._tell_instruments("enter_pass_ctx")

    def _tell_instruments(self, event: str) -> None:
        for instrument in self.instruments:
            if (hook := getattr(instrument, event, None)) is not None:
                hook()

    @classmethod
    def current(cls) -> PassContext:
        """The innermost context; outside any, one that optimises fully."""
        return cls._innermost() or cls(opt_level=3)

    def _enables(self, step: Pass) -> bool:
        aliases = {step.info.name, *_TVM_PASSES.get(step.info.name, ())}
        if aliases & set(self.disabled_pass):
            return False
        return step.info.opt_level <= self.opt_level or bool(aliases & set(self.required_pass))

    def _added_passes(self) -> Iterator[tuple[Level, ModulePass]]:
        entries = self.config.get(_ADD_PASS, ())
        for entry in entries if isinstance(entries, list | tuple) else [entries]:
            if not isinstance(entry, list | tuple) or len(entry) != 2:
                raise StepwellError(f"'{_ADD_PASS}' takes a list of (level, pass), not {entry!r}")
            if (level := str(entry[0])) not in _LEVELS:
                raise StepwellError(f"there is no level '{level}'" + suggest(level, _LEVELS))
            for step in Sequential([entry[1]])._steps(self, None):
                yield _LEVELS[level], step

    def _options(self, target: str | None) -> Options:
        level, disabled = self.opt_level, _own_names(self.disabled_pass)
        if level in range(3) and (required := _own_names(self.required_pass)):
            # The lowering knows only a level and what to leave out of it.
            steps = [step for steps in STEPS.values() for step in steps]
            running = {step.run.name for step in steps if (step.from_level or 0) <= level}
            if required - running:
                level = 3
                disabled |= {step.run.name for step in steps} - running - required
        return Options(
            target,
            level,
            frozenset(disabled),
            bool(self.config.get(_CHECK_BOUNDS)),
            extra_passes=tuple(self._added_passes()),
            observers=tuple(self.instruments),
        )


class PassInfo(NamedTuple):
    name: str
    opt_level: int


class Pass:
    """`p(mod)` gives a new module, and leaves `mod` as it was."""

    def __init__(
        self,
        info: PassInfo,
        steps: Callable[[PassContext, IRModule | None], Iterable[ModulePass]],
    ) -> None:
        """`steps` is given the module that they will change, or None inside a build."""
        if not isinstance(info.opt_level, int):
            raise StepwellError(f"pass '{info.name}' needs a whole number as its opt_level")
        self.info, self._steps = info, steps
        _created_names.add(info.name)

    def __call__(self, mod: IRModule) -> IRModule:
        if not isinstance(mod, IRModule):
            raise StepwellError(
                f"pass '{self.info.name}' takes an IRModule, not a {type(mod).__name__}; "
                "see IRModule.from_expr"
            )
        context, result = PassContext.current(), mod._copy()
        options = context._options(None)
        for step in self._steps(context, result):
            run_pass(step, result._module, options, mod._module)
        return result

    def __repr__(self) -> str:
        return f"Pass({self.info.name!r}, opt_level={self.info.opt_level})"


class Sequential(Pass):
    """Runs, in order, those of `passes` that the current context enables."""

    def __init__(
        self, passes: Iterable[Pass | ModulePass] = (), opt_level: int = 0, name: str = "sequential"
    ) -> None:
        if not isinstance(passes, Iterable):
            raise StepwellError(f"Sequential takes a list of passes, not {passes!r}")
        self.passes = [p if isinstance(p, Pass) else from_xdsl(p) for p in passes]

        def steps(context: PassContext, mod: IRModule | None) -> Iterator[ModulePass]:
            for inner in filter(context._enables, self.passes):
                yield from inner._steps(context, mod)

        super().__init__(PassInfo(name, opt_level), steps)


def from_xdsl(xdsl_pass: ModulePass, opt_level: int = 0) -> Pass:
    """An xDSL `ModulePass` as a `Pass`."""
    if not isinstance(xdsl_pass, ModulePass):
        raise StepwellError(
            "expected an instance of a pass, such as relay.transform.FoldConstant(), "
            f"not {xdsl_pass!r}"
        )
    return Pass(PassInfo(xdsl_pass.name, opt_level), lambda *_: [xdsl_pass])


def _python_pass(info: PassInfo, transform: Callable[[IRModule, PassContext], Any]) -> Pass:
    def steps(context: PassContext, mod: IRModule | None) -> list[ModulePass]:
        class Step(ModulePass):
            name = info.name

            def apply(self, ctx: Context, op: ModuleOp) -> None:
                result = transform((mod or IRModule(op, {}))._copy(), context)
                if not isinstance(result, IRModule):
                    raise StepwellError(
                        f"pass '{info.name}' must return an IRModule, not {type(result).__name__}"
                    )
                changed = result._module.clone()
                if mod is None:
                    if level_of(changed) < level_of(op):
                        raise StepwellError(
                            f"pass '{info.name}' undoes the lowering so far; add it at 'relay'"
                        )
                    _inline_weights(changed, result)
                else:
                    mod._weights = {**mod._weights, **result._weights}
                    mod._globals, mod._nesting = result._globals, result._nesting
                target = {k: v for k, v in op.attributes.items() if k == TARGET}
                op.attributes = target | changed.attributes
                op.body.detach_block(op.body.block)
                changed.body.move_blocks(op.body)

        return [Step()]

    return Pass(info, steps)


def _inline_weights(module: ModuleOp, source: IRModule) -> None:
    """A build has its weights before its passes run, so those that a pass adds go in the IR."""
    for op in list(module.walk()):
        if isinstance(op, relay.WeightOp) and op.key.data in source._weights:
            Rewriter.replace_op(op, relay.ConstantOp(source._weights[op.key.data]))


def _pass_decorator(
    pass_func: Any,
    opt_level: int,
    name: str | None,
    method: str,
    adapt: Callable[[Any], Callable[[IRModule, PassContext], Any]],
) -> Any:
    """A function becomes a pass, and a class with `method` becomes a maker of passes."""

    def decorate(given: Any) -> Any:
        if not callable(given) or (inspect.isclass(given) and not hasattr(given, method)):
            raise StepwellError(f"a pass is a function or a class with {method}, not {given!r}")
        info = PassInfo(name or getattr(given, "__name__", type(given).__name__), opt_level)
        _created_names.add(info.name)
        if not inspect.isclass(given):
            return _python_pass(info, adapt(given))

        @functools.wraps(given, updated=())
        def create(*args: Any, **kwargs: Any) -> Pass:
            return _python_pass(info, adapt(getattr(given(*args, **kwargs), method)))

        return create

    return decorate if pass_func is None else decorate(pass_func)


def module_pass(pass_func: Any = None, opt_level: int = 0, name: str | None = None) -> Any:
    """Decorates `transform(mod, ctx) -> mod`, or a class with that as `transform_module`."""
    return _pass_decorator(pass_func, opt_level, name, "transform_module", lambda given: given)


def PrintIR(header: str = "", show_meta_data: bool = False) -> Pass:
    """Prints the module, and changes nothing."""

    def show(mod: IRModule, context: PassContext) -> IRModule:
        print(f"// {header}\n" * bool(header) + mod.astext())
        return mod

    return _python_pass(PassInfo("PrintIR", 0), show)
