"""Optimising LLVM IR, and making object code or assembly of it."""

import functools
from collections.abc import Sequence

import llvmlite.binding as llvm

from stepwell.support.errors import IRError
from stepwell.targets.cpus import BASELINE
from stepwell.targets.target import CpuTarget


@functools.cache
def _initialise() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


def _optimised(text: str, target: CpuTarget) -> tuple[llvm.TargetMachine, llvm.ModuleRef]:
    _initialise()
    machine = llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=BASELINE[target.architecture],
        features=",".join(f"+{feature}" for feature in sorted(target.features)),
        opt=3,
        reloc="pic",
        codemodel="small",
    )
    try:
        module = llvm.parse_assembly(text, llvm.create_context())
        module.verify()
    except RuntimeError as error:
        raise IRError(f"the LLVM IR is not valid: {str(error).strip()[:600]}") from None
    module.data_layout = str(machine.target_data)
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    # The schedule has already said what is a vector.
    options.loop_vectorization = options.slp_vectorization = options.loop_interleaving = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return machine, module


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
    machine, module = _optimised(text, target)
    return bytes(machine.emit_object(module))


def assembly(text: str, target: CpuTarget) -> str:
    machine, module = _optimised(text, target)
    return str(machine.emit_assembly(module))
