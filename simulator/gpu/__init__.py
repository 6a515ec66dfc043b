"""Running a GPU's kernels on the CPU, with every access checked."""
