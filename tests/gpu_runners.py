"""Every way to run a schedule for a GPU: its TIR on the emulator, and its code here or on a GPU."""

import shutil

import numpy as np
import pytest

import stepwell
from stepwell._functions import lower_to
from stepwell.lowering.pipelines import Level
from stepwell.support.nvcc import find_nvcc
from stepwell.targets.gpu import OPTIONS
from stepwell.targets.target import parse_target
from tests.gpu_on_cpu import run_generated

needs_nvcc = pytest.mark.skipif(not find_nvcc(), reason="nvcc is not on the PATH, nor in CUDA_HOME")
needs_ptxas = pytest.mark.skipif(not shutil.which("ptxas"), reason="ptxas is not on the PATH")

RUNNERS = [
    pytest.param(("nvptx", "emulate"), id="emulate"),
    pytest.param(("cuda", "cpu"), id="cuda_on_cpu"),
    pytest.param(("nvptx", "cpu"), id="nvptx_on_cpu"),
    pytest.param(("cuda", "cuda"), id="cuda_on_gpu", marks=[pytest.mark.gpu, needs_nvcc]),
    pytest.param(("nvptx", "cuda"), id="nvptx_on_gpu", marks=pytest.mark.gpu),
]


class Runner:
    """For the architecture of `like`, which is a target of any kind."""

    def __init__(self, kind, place, like):
        self.place = place
        self.target = f"{kind} -{OPTIONS[kind][0]}={parse_target(like).gpu.architecture}"

    def __call__(self, schedule, tensors, inputs):
        """The outputs, which are the last of the tensors."""
        arrays = [*inputs, *(np.zeros(t.shape, t.dtype) for t in tensors[len(inputs) :])]
        if self.place == "cpu":
            module = lower_to(Level.LOW_TIR, self.target, schedule, tensors, None, None)._module
            assert run_generated(module, parse_target(self.target).gpu, arrays) is None
            return arrays[len(inputs) :]
        placed = [stepwell.nd.array(array, stepwell.device(self.place)) for array in arrays]
        stepwell.build(schedule, tensors, self.target)(*placed)
        return [array.numpy() for array in placed[len(inputs) :]]
