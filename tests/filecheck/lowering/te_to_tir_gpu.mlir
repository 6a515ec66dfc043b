// RUN: stepwell-opt %s -p te-to-tir,tir-simplify | filecheck %s

// The tile holds what all the block's threads read, and the guard of the uneven split waits for it.
// CHECK-LABEL: @shared_tile
// CHECK-NEXT: tir.for %block in 0 to 4 thread "blockIdx.x"
// CHECK-NEXT: tir.for %thread in 0 to 8 thread "threadIdx.x"
// CHECK-NEXT: %a = tir.alloc "shared" : !tir.buffer<10xf32>
// CHECK: tir.for %lane in 0 to 8 thread "threadIdx.x"
// CHECK: tir.store %{{.*}}, %a[
// CHECK: tir.test %block * 8 + %thread < 30
// CHECK: tir.load %a[%thread + 2]
func.func private @shared_tile(%x: !relay.tensor<32xf32>) -> !relay.tensor<30xf32> {
  %a = te.compute (%i) -> !relay.tensor<32xf32> {
    %e = te.read %x[%i] : f32
    te.yield %e
  }
  %y = te.compute (%i) -> !relay.tensor<30xf32> {
    %left = te.read %a[%i] : f32
    %right = te.read %a[%i + 2] : f32
    %sum = arith.addf %left, %right : f32
    te.yield %sum
  }
  te.schedule {
    %n = te.axes %y
    %block, %thread = te.split %n by 8
    te.bind %block thread "blockIdx.x"
    te.bind %thread thread "threadIdx.x"
    te.compute_at %a, %thread
    te.set_scope %a scope "shared"
    %m = te.axes %a
    %turn, %lane = te.split %m by 8
    te.bind %lane thread "threadIdx.x"
  }
  func.return %y : !relay.tensor<30xf32>
}

// With no scope given, a stage is a block's or a thread's by where it is computed.
// CHECK-LABEL: @scopes
// CHECK-NEXT: thread "blockIdx.x"
// CHECK-NEXT: %a = tir.alloc "shared" : !tir.buffer<2x3x5xf32>
// CHECK: thread "threadIdx.x"
// CHECK-NEXT: %b = tir.alloc "local" : !tir.buffer<1x1x4xf32>
func.func private @scopes(%x: !relay.tensor<6x3x4xf32>) -> !relay.tensor<6x3x4xf32> {
  %a = te.compute (%i, %j, %k) -> !relay.tensor<6x3x4xf32> {
    %e = te.read %x[%i, %j, %k] : f32
    te.yield %e
  }
  %b = te.compute (%i, %j, %k) -> !relay.tensor<6x3x4xf32> {
    %e = te.read %a[%i, %j, %k] : f32
    te.yield %e
  }
  %y = te.compute (%i, %j, %k) -> !relay.tensor<6x3x4xf32> {
    %e = te.read %b[%i, %j, %k] : f32
    te.yield %e
  }
  te.schedule {
    %n, %thread, %column = te.axes %y
    %block, %inner = te.split %n by 2
    te.bind %block thread "blockIdx.x"
    te.bind %thread thread "threadIdx.x"
    te.compute_at %a, %block
    te.storage_align %a axis 1 factor 4 offset 1
    te.compute_at %b, %thread
  }
  func.return %y : !relay.tensor<6x3x4xf32>
}

// Every thread takes part in the exchange, even one with no term. The first stores.
// CHECK-LABEL: @across_threads
// CHECK: tir.for %lane in 0 to 32 thread "threadIdx.x"
// CHECK-NEXT: %part = tir.alloc "local"
// CHECK: tir.load %x[%row, %turn * 32 + %lane]
// CHECK: }
// CHECK: %[[OWN:\w+]] = tir.load %part[]
// CHECK-NEXT: %[[ALL:\w+]] = tir.allreduce (%[[OWN]]) over (%lane)
// CHECK: tir.test %lane < 1
// CHECK-NEXT: tir.if
// CHECK-NEXT: tir.store %[[ALL]], %y[%row]
func.func private @across_threads(%x: !relay.tensor<4x70xf32>) -> !relay.tensor<4xf32> {
  %y = te.compute (%i) reduce (%k < 70) -> !relay.tensor<4xf32> {
    %e = te.read %x[%i, %k] : f32
    te.yield %e
  } from (0.0 : f32) combine (%old, %new) {
    %sum = arith.addf %old, %new : f32
    te.yield %sum
  }
  te.schedule {
    %row, %term = te.axes %y
    %turn, %lane = te.split %term by 32
    te.bind %row thread "blockIdx.x"
    te.bind %lane thread "threadIdx.x"
  }
  func.return %y : !relay.tensor<4xf32>
}
