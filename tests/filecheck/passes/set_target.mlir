// RUN: stepwell-opt %s -p 'stepwell-set-target{target="llvm -mtriple=aarch64-linux-gnu"}' | filecheck %s
// RUN: not stepwell-opt %s -p 'stepwell-set-target{target="tpu"}' 2>&1 | filecheck %s --check-prefix=UNKNOWN

// UNKNOWN: unknown target 'tpu'

// CHECK: builtin.module attributes {stepwell.target = "llvm -mtriple=aarch64-linux-gnu"}
builtin.module attributes {stepwell.target = "llvm -mtriple=x86_64-linux-gnu -mcpu=haswell"} {
}
