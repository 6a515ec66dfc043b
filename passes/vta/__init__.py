"""Passes from TIR to VTA instructions, and on those."""
