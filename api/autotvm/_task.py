"""A task as scripts see it, and the one that a template gives."""

import contextvars
import dataclasses
import functools
import math
import traceback
from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from stepwell.autotvm._config import ConfigEntity, ConfigSpace, InstantiationError
from stepwell.autotvm._entities import has_address
from stepwell.autotvm._templates import Invocation, described, misfit, revived, template_named
from stepwell.dialects import te
from stepwell.dialects.module import entry_of
from stepwell.support.errors import StepwellError
from stepwell.target import Target
from stepwell.targets.knobs import Knobs
from stepwell.targets.target import parse_target
from stepwell.te._function import to_module
from stepwell.te._schedule import Schedule
from stepwell.tuning import tasks
from stepwell.tuning.space import ProductSpace

_LONGEST_MESSAGE = 300


class Task:
    """A computation, a target, and the configurations to choose from."""

    def __init__(
        self, name: str, args: tuple[Any, ...], target: Target, task: tasks.Task, space: ConfigSpace
    ) -> None:
        self.name, self.args, self.target, self.config_space = name, args, target, space
        self.workload, self._task = task.workload, task

    @functools.cached_property
    def flop(self) -> float:
        """Of floating point; or if there are none, two for each term of a reduction."""
        stages = (op for op in self._task.definition().walk() if isinstance(op, te.ComputeOp))
        extents = (stage.extents for stage in stages if stage.reduce_extents)
        terms = (math.prod(n for n in own if isinstance(n, int)) for own in extents)
        return self._task.flops or 2 * sum(terms)

    def instantiate(self, config: ConfigEntity) -> Any:
        raise StepwellError(
            f"{self.name} is a kernel of a model, and has no template to call; use relay.build "
            "inside autotvm.apply_history_best"
        )

    def __repr__(self) -> str:
        return f"Task({self.workload.name}, {self.config_space.length:,} configurations)"


class TemplateTask(Task):
    def __init__(self, invocation: Invocation, target: Target) -> None:
        self._invocation = invocation
        with target:  # trials come later, but see the scopes of now, such as a vta.Environment
            self._scopes = contextvars.copy_context()
        config, result = self._scopes.copy().run(invocation.discover)
        self._options, self._plain = config.options, self._module(result)
        space = ProductSpace({name: list(values) for name, values in self._options.items()})
        machine, workload = parse_target(str(target)), invocation.workload
        task = tasks.FunctionTask(workload, machine, space, self._scheduled, self._plain)
        name, args = invocation.template.name, described(invocation.args)
        super().__init__(name, args, target, task, ConfigSpace(space, self._options))
        if config.flop:
            self.flop = config.flop

    def instantiate(self, config: ConfigEntity) -> Any:
        """What the template returns under a configuration."""
        if config.is_fallback:
            return self._scopes.copy().run(self._invocation.discover, fallback=True)[1]
        if (reason := misfit(config._knobs, self._options)) is not None:
            raise InstantiationError(f"{self.name} cannot take '{config}', since {reason}")
        return self._scopes.copy().run(self._invocation.instantiate, config._knobs, self._options)

    def _module(self, result: Any) -> ModuleOp:
        match result:
            case (Schedule() as schedule, [*arguments]):
                return to_module(schedule, arguments, "candidate")
        raise StepwellError(
            f"template '{self._invocation.template.name}' must return a schedule and the list of "
            f"its arguments, not {result!r}"
        )

    def _scheduled(self, knobs: Knobs) -> ModuleOp:
        try:
            module = self._module(self.instantiate(ConfigEntity(knobs)))
        except StepwellError:
            raise
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            message = f"{place.filename}:{place.lineno}: {type(error).__name__}: {error}"
            raise InstantiationError(message[:_LONGEST_MESSAGE]) from None
        if entry_of(module).function_type != entry_of(self._plain).function_type:
            raise InstantiationError(
                "the shapes or types of the arguments depend on the knobs, so the output cannot "
                "be checked; change the layout in a stage of the template"
            )
        return module


def create(
    task_name: str,
    args: Sequence[Any],
    target: str | Target,
    target_host: str | Target | None = None,
) -> Task:
    """The task of a registered template, called with `args`."""
    if not isinstance(args, tuple | list):
        raise StepwellError(f"args must be a tuple of the template's arguments, not {args!r}")
    invocation = template_named(task_name).bind(args, {})
    if has_address(name := invocation.workload.name):
        raise StepwellError(
            f"a record could not name {name} again; give the template numbers, strings, tensors "
            "and tuples of them"
        )
    invocation = dataclasses.replace(invocation, args=tuple(map(revived, invocation.args)))
    return TemplateTask(invocation, Target(target, target_host))
