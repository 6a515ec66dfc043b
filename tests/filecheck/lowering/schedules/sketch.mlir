// Records hold these knobs, so what is checked here may change only with the sketch's version.
// RUN: DIAGNOSE -p te-default-schedule | filecheck %s

// Tiles of 6 rows do not divide 64. Each task packs its panel of b, and the ReLU finishes each tile.
// CHECK-LABEL: func.func private @tiled(
// CHECK: %[[PANEL:[^ ,:]+]] = te.compute {{.*}} -> !relay.tensor<4x32x16xf32>
// CHECK: %[[SUMS:[^ ,:]+]] = te.compute (%{{[^ ,]+}}, %[[J:[^ ,:]+]]) reduce (%[[K:[^ ,:]+]] < 32)
// CHECK: te.read %[[PANEL]][%[[J]] floordiv 16, %[[K]], %[[J]] mod 16]
// CHECK: te.schedule
// CHECK-NEXT: te.compute_inline
// CHECK-NEXT: %[[ROWS:[^ ,:]+]], %[[COLUMNS:[^ ,:]+]] = te.axes %y
// CHECK-NEXT: %[[DOWN:[^ ,:]+]], %{{.*}} = te.split %[[ROWS]] by 6
// CHECK-NEXT: %[[ACROSS:[^ ,:]+]], %[[WIDTH:[^ ,:]+]] = te.split %[[COLUMNS]] by 16
// CHECK-NEXT: %{{[^ ,]+}}, %[[LANES:[^ ,:]+]] = te.split %[[WIDTH]] by 8
// CHECK: te.vectorize %[[LANES]]
// CHECK-NEXT: te.parallel %[[ACROSS]]
// CHECK: te.compute_at %[[SUMS]], %[[DOWN]]
// CHECK-NEXT: %{{[^ ,]+}}, %[[TERMS:[^ ,:]+]] = te.split %{{.*}} by 4
// CHECK: te.unroll %[[TERMS]]
// CHECK: te.compute_at %[[PANEL]], %[[ACROSS]]
func.func private @tiled(%a: !relay.tensor<64x32xf32>, %b: !relay.tensor<32x64xf32>) -> !relay.tensor<64x64xf32> attributes {stepwell.knobs = "sketch=1 fuse=0 s0.vector=1,8 s0.registers=6,2 s0.tasks=1,4 s0.parallel=1 s0.unroll=4 s0.pack1=task"} {
  %c = te.compute (%i, %j) reduce (%k < 32) -> !relay.tensor<64x64xf32> {
    %left = te.read %a[%i, %k] : f32
    %right = te.read %b[%k, %j] : f32
    %term = arith.mulf %left, %right : f32
    te.yield %term
  } from (0.0 : f32) combine (%old, %new) {
    %sum = arith.addf %old, %new : f32
    te.yield %sum
  }
  %y = te.compute (%m, %n) -> !relay.tensor<64x64xf32> {
    %e = te.read %c[%m, %n] : f32
    %zero = arith.constant 0.0 : f32
    %f = arith.maximumf %e, %zero : f32
    te.yield %f
  }
  func.return %y : !relay.tensor<64x64xf32>
}

// -----

// Four parts go to threads, and each is summed in eight strands.
// CHECK-LABEL: func.func private @factored(
// CHECK: te.compute {{.*}} reduce (%{{.*}} < 32) -> !relay.tensor<4x8xf32>
// CHECK: %[[STRANDS:[^ ,:]+]] = te.compute
// CHECK: te.compute {{.*}} reduce (%{{.*}} < 8) -> !relay.tensor<4xf32>
// CHECK: te.compute () reduce (%{{.*}} < 4)
// CHECK: te.schedule
// CHECK: te.parallel %[[PART:[^ ,:]+]]
// CHECK: te.compute_at %[[STRANDS]], %[[PART]]
// CHECK: te.vectorize
func.func private @factored(%x: !relay.tensor<1024xf32>) -> !relay.tensor<f32> attributes {stepwell.knobs = "sketch=1 s0.parts=0,256 s0.strands=0,8 p0.tasks=4 p0.parallel=1 v0.at=p0.task v0.vector=1,8"} {
  %y = te.compute () reduce (%k < 1024) -> !relay.tensor<f32> {
    %e = te.read %x[%k] : f32
    te.yield %e
  } from (0.0 : f32) combine (%old, %new) {
    %sum = arith.addf %old, %new : f32
    te.yield %sum
  }
  func.return %y : !relay.tensor<f32>
}

// -----

// CHECK: func.func: its sketch has no knob 's0.vectors'; did you mean 's0.vector'?
func.func private @misspelt(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> attributes {stepwell.knobs = "sketch=1 s0.vectors=0,8"} {
  %y = te.compute (%i) -> !relay.tensor<8xf32> {
    %e = te.read %x[%i] : f32
    te.yield %e
  }
  func.return %y : !relay.tensor<8xf32>
}
