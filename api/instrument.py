"""Watching passes run: `PassContext(instruments=[...])` takes any of these."""

import functools
import warnings
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TextIO

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from stepwell._ir_module import IRModule
from stepwell._pass_times import Timer, format_times
from stepwell._sources import KernelFilter
from stepwell.lowering.pipelines import PASSES, Level, Observer
from stepwell.support.errors import StepwellError, StepwellWarning, suggest
from stepwell.transform import _TVM_PASSES

__all__ = [
    "PassPrintingInstrument",
    "PassTimingInstrument",
    "PrintAfterAll",
    "PrintBeforeAll",
    "pass_instrument",
]

_ALL = "all"
_HOOKS = ("enter_pass_ctx", "exit_pass_ctx", "should_run", "run_before_pass", "run_after_pass")


def _listed(names: str | Iterable[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


class PassPrintingInstrument(Observer):
    """Print the IR around the passes named, by Stepwell's names or TVM's, or around "all".

    `kernel` cuts it down to one kernel, by its name or that of an ONNX node in it.
    """

    def __init__(
        self,
        print_before_pass_names: str | Iterable[str] | None = None,
        print_after_pass_names: str | Iterable[str] | None = None,
        *,
        kernel: str | None = None,
        file: TextIO | None = None,
    ) -> None:
        self._names = {
            "before": _listed(print_before_pass_names),
            "after": _listed(print_after_pass_names),
        }
        self._unseen = dict.fromkeys(n for n in self._all_names() if n != _ALL)
        self._filter, self._file = KernelFilter(kernel), file

    def _all_names(self) -> list[str]:
        return self._names["before"] + self._names["after"]

    def _refuse_unknown(self, others: Iterable[str] = ()) -> None:
        """For the commands, which know every pass that could run."""
        known = [_ALL, *PASSES, *_TVM_PASSES, *others]
        for name in self._all_names():
            if name not in known:
                raise StepwellError(f"unknown pass '{name}'" + suggest(name, known))

    def looks_below_te(self) -> bool:
        return bool(self._all_names())

    def before_pass(self, step: ModulePass, module: ModuleOp) -> None:
        self._print("before", step.name, module)

    def after_pass(self, step: ModulePass, module: ModuleOp) -> None:
        self._print("after", step.name, module)

    def at_level(self, level: Level, module: ModuleOp) -> None:
        self._filter.catch_up(module)

    def exit_pass_ctx(self) -> None:
        """Say what was asked for and never printed."""
        self._filter.finish()
        unseen, self._unseen = self._unseen, {}
        for name in unseen:
            message = f"pass '{name}' did not run, so no IR was printed for it"
            warnings.warn(message, StepwellWarning, stacklevel=2)

    def _print(self, when: str, name: str, module: ModuleOp) -> None:
        self._filter.catch_up(module)
        asked = [
            n for n in self._names[when] if n in (_ALL, name) or name in _TVM_PASSES.get(n, ())
        ]
        for given in asked:
            self._unseen.pop(given, None)

        def write(text: str) -> None:
            print(f"// IR {when} {name}\n{text}", file=self._file, flush=True)

        if asked:
            self._filter.show(module, "mlir", write)


class PrintBeforeAll(PassPrintingInstrument):
    """Print the IR before every pass."""

    def __init__(self, *, kernel: str | None = None, file: TextIO | None = None) -> None:
        super().__init__(_ALL, None, kernel=kernel, file=file)


class PrintAfterAll(PassPrintingInstrument):
    """Print the IR after every pass."""

    def __init__(self, *, kernel: str | None = None, file: TextIO | None = None) -> None:
        super().__init__(None, _ALL, kernel=kernel, file=file)


class PassTimingInstrument(Timer):
    """Time every pass. `times` holds each one's name and seconds."""

    def render(self) -> str:
        return format_times(self.times)


class _PassInfo(NamedTuple):
    name: str


class _Hooks(Observer):
    """Calls the methods that TVM's instruments have."""

    def before_pass(self, step: ModulePass, module: ModuleOp) -> None:
        if hasattr(self, "should_run") and not _call(self.should_run, step, module):
            raise StepwellError(
                f"should_run cannot skip pass '{step.name}'; "
                "name it in the PassContext's disabled_pass"
            )
        if hasattr(self, "run_before_pass"):
            _call(self.run_before_pass, step, module)

    def after_pass(self, step: ModulePass, module: ModuleOp) -> None:
        if hasattr(self, "run_after_pass"):
            _call(self.run_after_pass, step, module)


def _call(hook: Callable[..., object], step: ModulePass, module: ModuleOp) -> object:
    return hook(IRModule(module.clone(), {}), _PassInfo(step.name))


def pass_instrument(pi_cls: type | None = None) -> Any:
    """Make an instrument of a class with `run_before_pass(mod, info)`, `run_after_pass` or both.

    `mod` is a copy of the module without its weights, and `info.name` is the pass's name.
    """
    if pi_cls is None:
        return pass_instrument
    if not isinstance(pi_cls, type) or not any(hasattr(pi_cls, hook) for hook in _HOOKS):
        raise StepwellError(
            f"pass_instrument decorates a class with one of the methods {', '.join(_HOOKS)}"
        )
    return functools.update_wrapper(type(pi_cls.__name__, (pi_cls, _Hooks), {}), pi_cls, updated=())
