"""From low TIR to LLVM IR, object code and a shared library."""
