"""From a GPU's kernels in low TIR to PTX, CUDA C or an AMDGPU object."""
