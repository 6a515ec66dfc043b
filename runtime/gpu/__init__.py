"""Launching kernels on a GPU, or on its emulator."""
