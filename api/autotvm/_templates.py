"""Templates: functions that give a schedule for each configuration, and what a call to one does."""

import functools
import inspect
import itertools
import numbers
import operator
import warnings
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from random import Random
from typing import Any

from stepwell._history import HistoryScope
from stepwell.autotvm._config import (
    ConfigEntity,
    Discovery,
    InstantiationError,
    Options,
    plausible,
)
from stepwell.autotvm._entities import Entity
from stepwell.support.errors import RecordError, StepwellError, StepwellWarning, suggest
from stepwell.target import Target
from stepwell.targets.knobs import Knobs, format_value
from stepwell.targets.records import Workload
from stepwell.targets.target import parse_target
from stepwell.te._tensor import Tensor, placeholder
from stepwell.tuning.tasks import named_workload

TENSOR = "TENSOR"
_RANDOM_ATTEMPTS = 30
_config: ContextVar[ConfigEntity | None] = ContextVar("config", default=None)
_templates: dict[str, "Template"] = {}


def get_config() -> ConfigEntity:
    """The configuration that the running template is to follow."""
    if (config := _config.get()) is None:
        raise StepwellError("get_config works only inside a function marked @autotvm.template")
    return config


def described(argument: Any) -> Any:
    """Plain data, which is the same however the argument was spelt."""
    if isinstance(argument, Tensor):
        return TENSOR, described(argument.shape), argument.dtype
    if isinstance(argument, tuple | list):
        return tuple(map(described, argument))
    if isinstance(argument, numbers.Real) and not isinstance(argument, bool):
        return int(argument) if isinstance(argument, numbers.Integral) else float(argument)
    return argument


def revived(argument: Any) -> Any:
    """A tensor, or its description, becomes a new input."""
    if isinstance(argument, Tensor):
        return placeholder(argument.shape, argument.dtype, argument.name)
    if not isinstance(argument, tuple | list):
        return argument
    if len(argument) == 3 and isinstance(argument[0], str) and argument[0] == TENSOR:
        return placeholder(*argument[1:])
    items = list(map(revived, argument))
    return argument if all(map(operator.is_, items, argument)) else items


def misfit(knobs: Knobs, options: Options) -> str | None:
    """Why a template with these options cannot take these knobs."""
    for name, value in knobs.items():
        if name not in options:
            return f"it has no knob '{name}'"
        if value not in options[name]:
            return f"its knob '{name}' cannot be {format_value(value)}"
    return next((f"its knob '{name}' has no value" for name in options if name not in knobs), None)


@dataclass(frozen=True)
class Template:
    name: str
    function: Callable[..., Any]

    def bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> "Invocation":
        try:
            bound = inspect.signature(self.function).bind(*args, **kwargs)
        except TypeError as error:
            raise StepwellError(f"template '{self.name}': {error}") from None
        bound.apply_defaults()
        return Invocation(self, bound.args, bound.kwargs)


@dataclass(frozen=True)
class Invocation:
    """A template with its arguments."""

    template: Template
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def workload(self) -> Workload:
        words = [repr(described(argument)) for argument in self.args]
        words += [f"{name}={described(self.kwargs[name])!r}" for name in sorted(self.kwargs)]
        return named_workload(f"{self.template.name}({', '.join(words)})")

    def run(self, config: ConfigEntity) -> Any:
        token = _config.set(config)
        try:
            return self.template.function(*self.args, **self.kwargs)
        finally:
            _config.reset(token)

    def instantiate(self, knobs: Knobs, options: Options) -> Any:
        result = self.run(config := ConfigEntity(knobs, options))
        if config.errors:
            raise InstantiationError("; ".join(config.errors))
        return result

    def discover(self, *, fallback: bool = False) -> tuple[Discovery, Any]:
        """A run that learns the knobs. The template may fail under any one configuration."""
        picks: list[Callable[[list[Entity]], Entity]] = [plausible] if fallback else []
        picks.append(operator.itemgetter(0))
        picks.extend(itertools.repeat(Random(0).choice, _RANDOM_ATTEMPTS))
        errors: list[Exception] = []
        for pick in picks:
            try:
                result = self.run(config := Discovery(pick, fallback))
            except Exception as error:
                errors.append(error)
                continue
            if config.valid() or not fallback:
                return config, result
            errors.append(InstantiationError("; ".join(config.errors)))
        raise errors[0]

    def under_best_record(self) -> Any:
        target = parse_target(str(Target.current() or "llvm"))
        history, workload = HistoryScope.current_history(), self.workload
        if history is None or (record := history.best(workload, target)) is None:
            if history is not None:
                history.warn_if_foreign(target)
            warnings.warn(
                f"no tuning record applies to {workload.name} on '{target.text}', so it gets a "
                "fallback configuration, which may be slow; tune it, and call it inside "
                "autotvm.apply_history_best",
                StepwellWarning,
                stacklevel=3,
            )
            return self.discover(fallback=True)[1]
        options = self.discover()[0].options
        if (reason := misfit(record.knobs, options)) is None:
            try:
                return self.instantiate(record.knobs, options)
            except InstantiationError as error:
                reason = f"it refuses the configuration: {error}"
        raise RecordError(
            f"the best record of {workload.name} in {history.source} no longer fits the template, "
            f"since {reason}; tune it again, into a new file"
        )


def template(task_name: str, func: Callable[..., Any] | None = None) -> Any:
    """Register a function that returns `(schedule, arguments)`. A later one takes over the name."""
    if not isinstance(task_name, str):
        raise StepwellError('a template needs a name, as in @autotvm.template("my/matmul")')

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        own = _templates[task_name] = Template(task_name, function)

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if _config.get() is not None:  # it is a part of another template
                return function(*args, **kwargs)
            return own.bind(args, kwargs).under_best_record()

        return call

    return register if func is None else register(func)


def template_named(name: str) -> Template:
    if name not in _templates:
        hint = suggest(str(name), _templates) or "; register it with @autotvm.template(name)"
        raise StepwellError(f"there is no template {name!r}{hint}")
    return _templates[name]
