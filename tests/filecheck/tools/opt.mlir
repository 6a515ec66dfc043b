// RUN: stepwell-opt %s -t asm -o %t.s && filecheck %s --check-prefix=ASM < %t.s
// RUN: stepwell-opt %s --print-op-generic | filecheck %s --check-prefix=GENERIC
// RUN: not stepwell-opt %s -p relay-fuse-op 2>&1 | filecheck %s --check-prefix=TYPO
// RUN: not stepwell-opt %s -p 'relay-fuse-ops{most=1}' 2>&1 | filecheck %s --check-prefix=OPTION

// With no passes named, -t finishes the lowering.
// ASM: vsqrtps {{.*}}ymm

// GENERIC: "relay.sqrt"(

// TYPO: unknown pass 'relay-fuse-op'; did you mean 'relay-fuse-ops'

// OPTION: wrong options for pass 'relay-fuse-ops'

builtin.module attributes {stepwell.target = "llvm -mtriple=x86_64-linux-gnu -mcpu=haswell"} {
  func.func @main(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
    %y = relay.sqrt %x : !relay.tensor<8xf32>
    func.return %y : !relay.tensor<8xf32>
  }
}
