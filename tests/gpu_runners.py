"""Every way to run a kernel for a GPU: its TIR on the emulator, and its code here or on a GPU."""

import json
import shutil

import numpy as np
import pytest

import stepwell
from stepwell import _building
from stepwell._functions import lower_to
from stepwell.dialects import tir
from stepwell.lowering.pipelines import Level, Options
from stepwell.support.nvcc import find_nvcc
from stepwell.targets.gpu import OPTIONS
from stepwell.targets.target import parse_target
from tests.gpu_on_cpu import run_generated
from tests.harness import parsed, run_executable

needs_nvcc = pytest.mark.skipif(not find_nvcc(), reason="nvcc is not on the PATH, nor in CUDA_HOME")
needs_ptxas = pytest.mark.skipif(not shutil.which("ptxas"), reason="ptxas is not on the PATH")

RUNNERS = [
    pytest.param(("nvptx", "emulate"), id="emulate"),
    pytest.param(("cuda", "cpu"), id="cuda_on_cpu"),
    pytest.param(("nvptx", "cpu"), id="nvptx_on_cpu"),
    pytest.param(("cuda", "cuda"), id="cuda_on_gpu", marks=[pytest.mark.gpu, needs_nvcc]),
    pytest.param(("nvptx", "cuda"), id="nvptx_on_gpu", marks=pytest.mark.gpu),
]


def mostly_swept(names, *always):
    return [pytest.param(name, marks=() if name in always else pytest.mark.sweep) for name in names]


def kernel_module(body, target, inputs, outputs, blocks=1, threads=4):
    """Low TIR that launches `body` once, on named arrays. Its counters are %bx and %tx."""
    types = {name: tir.BufferType(a.shape, a.dtype) for name, a in (inputs | outputs).items()}
    signature = ", ".join(f"%{name}: {type_}" for name, type_ in types.items())
    return parsed(f"""builtin.module attributes {{stepwell.target = "{target}"}} {{
      func.func private @k({signature}) attributes {{stepwell.gpu_kernel}} {{
        tir.for %bx in 0 to {blocks} thread "blockIdx.x" {{
          tir.for %tx in 0 to {threads} thread "threadIdx.x" {{
            {body}
          }}
        }}
        func.return
      }}
      func.func @main({signature}, %params: !tir.buffer<0xui8>, %workspace: !tir.buffer<0xui8>)
          attributes {{stepwell.inputs = {json.dumps([*inputs])},
                       stepwell.outputs = {json.dumps([*outputs])}, stepwell.params = {{}}}} {{
        tir.launch_grid @k({", ".join(f"%{name}" for name in types)})
        func.return
      }}
    }}""")


class Runner:
    """For the architecture of `like`, which is a target of any kind."""

    def __init__(self, kind, place, like):
        self.kind, self.place = kind, place
        self.target = f"{kind} -{OPTIONS[kind][0]}={parse_target(like).gpu.architecture}"

    def __call__(self, schedule, tensors, inputs):
        """The outputs, which are the last of the tensors."""
        arrays = [*inputs, *(np.zeros(t.shape, t.dtype) for t in tensors[len(inputs) :])]
        if self.place == "cpu":
            module = lower_to(Level.LOW_TIR, self.target, schedule, tensors, None, None)._module
            run_generated(module, self.kind, arrays)
            return arrays[len(inputs) :]
        placed = [stepwell.nd.array(array, stepwell.device(self.place)) for array in arrays]
        stepwell.build(schedule, tensors, self.target)(*placed)
        return [array.numpy() for array in placed[len(inputs) :]]

    def kernel(self, body, inputs, like, **grid):
        """What `body` writes to %out, which has the shape and type of `like`."""
        module = kernel_module(body, self.target, inputs, {"out": like}, **grid)
        if self.place == "cpu":
            run_generated(module, self.kind, [*inputs.values(), out := np.zeros_like(like)])
            return out
        built = _building.build(module, {}, Options(None))
        return run_executable(built.load(stepwell.device(self.place)), inputs.values())[0]
