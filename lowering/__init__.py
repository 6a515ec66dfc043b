"""From each level to the next: operator library, schedules, loops, LLVM, and the pipelines."""
