"""Rewrites that turn loops bound to threads into kernels for a GPU."""
