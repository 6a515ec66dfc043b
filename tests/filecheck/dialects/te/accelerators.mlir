// RUN: ROUNDTRIP
// RUN: stepwell-opt %s -p te-to-tir | filecheck %s --check-prefix=TIR
// RUN: sed 's/kind "dma_copy"/kind "alu"/' %s | not stepwell-opt -p te-to-tir 2>&1 | filecheck %s --check-prefix=ALU
// RUN: sed 's/"local.acc_buffer"/"local"/' %s | not stepwell-opt -p te-to-tir 2>&1 | filecheck %s --check-prefix=DMA
// RUN: sed 's/kind "dma_copy"/kind "dma"/' %s | not stepwell-opt 2>&1 | filecheck %s --check-prefix=KIND
// RUN: sed 's/double_buffer %%a/double_buffer %%x/' %s | not stepwell-opt 2>&1 | filecheck %s --check-prefix=INPUT

// TIR: tir.alloc "local.acc_buffer" {double_buffer}
// ALU: to be "alu", %a and every stage that it reads must have the accumulator's scope
// DMA: %a or the stage that it copies, but not both, must have the scope of an SRAM
// KIND: there is no pragma "dma"; expected one of: dma_copy, alu
// INPUT: only the result of a stage can be scheduled
func.func @f(%x: !relay.tensor<16xi32>) -> !relay.tensor<16xi32> {
  %a = te.compute (%i) -> !relay.tensor<16xi32> {
    %v = te.read %x[%i] : i32
    te.yield %v
  }
  %b = te.compute (%i) -> !relay.tensor<16xi32> {
    %v = te.read %a[%i] : i32
    te.yield %v
  }
  te.schedule {
    %k = te.axes %a
    te.set_scope %a scope "local.acc_buffer"
    // CHECK: te.pragma %k kind "dma_copy"
    te.pragma %k kind "dma_copy"
    // CHECK: te.double_buffer %a
    te.double_buffer %a
  }
  func.return %b : !relay.tensor<16xi32>
}
