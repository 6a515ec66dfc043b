// RUN: ROUNDTRIP
// RUN: sed 's/axis 0/axis 1/' %s | not stepwell-opt 2>&1 | filecheck %s --check-prefix=AXIS
// RUN: sed 's/offset 4/offset 32/' %s | not stepwell-opt 2>&1 | filecheck %s --check-prefix=OFFSET
// RUN: sed 's/storage_align %%a/storage_align %%x/' %s | not stepwell-opt 2>&1 | filecheck %s --check-prefix=INPUT
// RUN: sed 's/"threadIdx.x"/"vthread"/' %s | not stepwell-opt 2>&1 | filecheck %s --check-prefix=VIRTUAL

// AXIS: te.storage_align: axis 1 must be one of the stage's, but the last
// OFFSET: te.storage_align: the offset must be from 0 to less than the factor
// INPUT: te.storage_align: only the result of a stage can be scheduled
// VIRTUAL: te.bind: loop %k of %y is reduced, and only the threads of one block can combine their parts
func.func @f(%x: !relay.tensor<8x32xf32>) -> !relay.tensor<8xf32> {
  %a = te.compute (%m, %n) -> !relay.tensor<8x32xf32> {
    %v = te.read %x[%m, %n] : f32
    te.yield %v
  }
  %y = te.compute (%r) reduce (%c < 32) -> !relay.tensor<8xf32> {
    %e = te.read %a[%r, %c] : f32
    te.yield %e
  } from (0.0 : f32) combine (%old, %new) {
    %sum = arith.addf %old, %new : f32
    te.yield %sum
  }
  te.schedule {
    %i, %k = te.axes %y
    // CHECK: te.bind %k thread "threadIdx.x"
    te.bind %k thread "threadIdx.x"
    // CHECK: te.storage_align %a axis 0 factor 32 offset 4
    te.storage_align %a axis 0 factor 32 offset 4
  }
  func.return %y : !relay.tensor<8xf32>
}
