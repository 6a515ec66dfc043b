"""The tasks of a model: one for each distinct kernel."""

import functools
import warnings
from collections.abc import Callable

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Block, Region

from stepwell.dialects import relay
from stepwell.dialects.locations import node_names
from stepwell.dialects.module import (
    ENTRY,
    INPUTS,
    KNOBS,
    OUTPUTS,
    TARGET,
    new_module,
    set_names_attribute,
    target_of,
)
from stepwell.dialects.text import default_context, print_module
from stepwell.lowering.pipelines import Options
from stepwell.lowering.relay_to_te import RelayToTePass
from stepwell.lowering.schedules.default import DefaultSchedulePass
from stepwell.lowering.schedules.knobs import listening
from stepwell.passes.relay.algorithms import Convolution
from stepwell.passes.relay.workloads import (
    ALGORITHM,
    KernelSite,
    algorithm_value,
    kernel_sites,
    new_algorithm,
    prepare_of,
    set_knobs,
    symbolic_kernels,
)
from stepwell.runtime.trials.arguments import WinogradWeights
from stepwell.support.errors import StepwellError, StepwellWarning
from stepwell.support.tables import abridged
from stepwell.targets.knobs import Knobs, Value
from stepwell.targets.records import Workload
from stepwell.tuning.programs import Program
from stepwell.tuning.space import ProductSpace, Space, UnionSpace
from stepwell.tuning.tasks import Task

_MOST_ALGORITHMS = 6


class KernelTask(Task):
    """By default its space is the knobs of the built-in schedule."""

    has_default = True

    def __init__(self, site: KernelSite, module: ModuleOp, options: Options) -> None:
        self.workload, self.target, self._options = site.workload, target_of(module), options
        self._kernel, self._switchable = site.kernel.clone(), site.switchable
        self.weight_positions, self.model_bytes = site.weight_positions, _weight_bytes(module)
        self.kernel_names: list[str] = []
        self.nodes: list[str] = []
        self.calls = 0
        self.add_site(site)
        self.space: Space = self._template_space()

    def add_site(self, site: KernelSite) -> None:
        self.kernel_names.append(site.kernel.sym_name.data)
        self.nodes += [node for call in site.calls for node in node_names(call.location)]
        self.calls += len(site.calls)

    def _lowered(self, knobs: Knobs) -> tuple[ModuleOp, WinogradWeights | None]:
        """A model of this one kernel, as tensor expressions."""
        kernel, winograd = self._kernel.clone(), None
        if change := new_algorithm(kernel, knobs, self._switchable, self.target):
            change[0].switch_kernel(change[1])
        if self._switchable and (conv := Convolution.of(kernel)) and conv.tile:
            winograd = WinogradWeights(conv.position, conv.tile)
        set_knobs(kernel, knobs)
        module = new_module([kernel, _caller_of(kernel)])
        module.attributes[TARGET] = StringAttr(self.target.text)
        RelayToTePass().apply(default_context(), module)
        return module, winograd

    def program(self, knobs: Knobs) -> Program:
        module, winograd = self._lowered(knobs)
        DefaultSchedulePass().apply(default_context(), module)
        for op in module.ops:
            op.attributes.pop(KNOBS, None)  # so that knobs with one effect give one text
        options = self._options
        return Program(print_module(module), options.opt_level, options.disabled, winograd)

    def reference(self) -> Program:
        return self.program({})

    def definition(self) -> ModuleOp:
        return self._definition

    @functools.cached_property
    def _definition(self) -> ModuleOp:
        return self._lowered({})[0]

    def _knobs_under(self, fixed: Knobs) -> ProductSpace:
        with listening() as heard:
            DefaultSchedulePass().apply(default_context(), self._lowered(fixed)[0])
        options: dict[str, list[Value | None]] = {name: [value] for name, value in fixed.items()}
        for name, (default, values) in heard.items():
            options[name] = [None, *(value for value in values if value != default)]
        return ProductSpace(options, {name: knob.default for name, knob in heard.items()})

    def _template_space(self) -> UnionSpace:
        conv = Convolution.of(self._kernel) if self._switchable else None
        tiles = [tile for tile in conv.choices(self.target) if tile != conv.tile] if conv else []
        likely = [t for rank, t in enumerate(tiles) if t is None or rank < _MOST_ALGORITHMS - 1]
        algorithms = [{ALGORITHM: algorithm_value(tile)} for tile in likely]
        return UnionSpace([self._knobs_under(fixed) for fixed in ({}, *algorithms)])


def _weight_bytes(module: ModuleOp) -> int:
    prepare = prepare_of(module)
    definitions = prepare.definitions if prepare else ()
    return sum(relay.tensor_type(definition.value).static_bytes for definition in definitions)


def _caller_of(kernel: func.FuncOp) -> func.FuncOp:
    signature = kernel.function_type
    block = Block(arg_types=signature.inputs.data)
    call = relay.CallOp(kernel.sym_name.data, block.args, signature.outputs.data)
    block.add_ops([call, func.ReturnOp(*call.results)])
    caller = func.FuncOp(ENTRY, signature, Region(block))
    set_names_attribute(caller, INPUTS, [f"in{k}" for k in range(len(block.args))])
    set_names_attribute(caller, OUTPUTS, [f"out{k}" for k in range(len(call.results))])
    return caller


def kernel_tasks(
    module: ModuleOp, options: Options, space_of: Callable[[KernelTask], Space | None] | None = None
) -> list[KernelTask]:
    """Those of a fused module that have a choice. `space_of` replaces their built-in knobs."""
    if DefaultSchedulePass.name in options.disabled:
        raise StepwellError(f"nothing can be tuned while {DefaultSchedulePass.name} is disabled")
    if skipped := [kernel.sym_name.data for kernel in symbolic_kernels(module)]:
        message = f"kernels with symbolic sizes are not tuned: {abridged(skipped)}"
        warnings.warn(message, StepwellWarning, stacklevel=3)
    tasks: dict[Workload, KernelTask] = {}
    for site in kernel_sites(module, algorithms=options.uses_winograd):
        if site.workload in tasks:
            tasks[site.workload].add_site(site)
        else:
            tasks[site.workload] = KernelTask(site, module, options)
    chosen = []
    for task in tasks.values():
        if (space := space_of(task) if space_of else task.space) is not None and space.size != 1:
            task.space = space
            chosen.append(task)
    return chosen
