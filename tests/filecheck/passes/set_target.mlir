// RUN: stepwell-opt %s -p 'stepwell-set-target{target="llvm -mtriple=aarch64-linux-gnu"}' | filecheck %s
// RUN: not stepwell-opt %s -p 'stepwell-set-target{target="cuda"}' 2>&1 | filecheck %s --check-prefix=UNKNOWN

// UNKNOWN: unknown target 'cuda'

// CHECK: builtin.module attributes {stepwell.target = "llvm -mtriple=aarch64-linux-gnu"}
builtin.module attributes {stepwell.target = "llvm -mtriple=x86_64-linux-gnu -mcpu=haswell"} {
}
