"""Optimising LLVM IR, and making object code or assembly of it."""

from collections.abc import Sequence

import llvmlite.binding as llvm

from stepwell.lowering.llvm.platforms import cost_model, target_machine
from stepwell.support.errors import IRError
from stepwell.targets.target import CpuTarget


def parse(text: str, context: llvm.ContextRef) -> llvm.ModuleRef:
    try:
        module = llvm.parse_assembly(text, context)
        module.verify()
    except RuntimeError as error:
        raise IRError(f"the LLVM IR is not valid: {str(error).strip()[:600]}") from None
    return module


def optimise(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    module.data_layout = str(machine.target_data)
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    # The schedule has already said what is a vector.
    options.loop_vectorization = options.slp_vectorization = options.loop_interleaving = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)


def _optimised(text: str, target: CpuTarget) -> llvm.ModuleRef:
    module = parse(text, llvm.create_context())
    if target.architecture == "armv7":  # its unwinding tables would need libgcc_s at run time
        for function in module.functions:
            function.add_function_attribute("nounwind")
    optimise(module, cost_model(target))
    return module


def link_imports(text: str, imports: Sequence[str]) -> str:
    """One module of LLVM IR, with the user's modules linked into it."""
    context = llvm.create_context()
    module = llvm.parse_assembly(text, context)
    for imported in imports:
        try:
            other = llvm.parse_assembly(imported, context)
            other.triple, other.data_layout = module.triple, module.data_layout
            module.link_in(other)
        except RuntimeError as error:
            raise IRError(
                f"the imported LLVM IR is not valid: {str(error).strip()[:600]}"
            ) from None
    return str(module)


def object_code(text: str, target: CpuTarget) -> bytes:
    return bytes(target_machine(target).emit_object(_optimised(text, target)))


def assembly(text: str, target: CpuTarget) -> str:
    return str(target_machine(target).emit_assembly(_optimised(text, target)))
