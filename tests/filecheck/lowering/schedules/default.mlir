// Tile and band sizes are tuning, so only the structure is checked.
// RUN: stepwell-opt %s -p relay-to-te,te-default-schedule | filecheck %s

builtin.module attributes {stepwell.target = "llvm -mtriple=x86_64-linux-gnu -mcpu=haswell -num-cores=2"} {
  // CHECK-LABEL: func.func private @large_elementwise(
  // CHECK: %[[E:[^ ,:]+]] = te.compute
  // CHECK: te.schedule
  // CHECK-NEXT: te.compute_inline %[[E]]
  // CHECK: %{{[^ ,]+}}, %[[LANES:[^ ,:]+]] = te.split
  // CHECK: te.vectorize %[[LANES]]
  // CHECK: te.parallel
  func.func private @large_elementwise(%x: !relay.tensor<256x1024xf32>) -> !relay.tensor<256x1024xf32> {
    %e = relay.exp %x : !relay.tensor<256x1024xf32>
    %y = relay.abs %e : !relay.tensor<256x1024xf32>
    func.return %y : !relay.tensor<256x1024xf32>
  }

  // Too little work to hand to other threads.
  // CHECK-LABEL: func.func private @small_elementwise(
  // CHECK: te.schedule
  // CHECK-NOT: te.parallel
  // CHECK: te.vectorize
  // CHECK-NOT: te.parallel
  // CHECK: func.return
  func.func private @small_elementwise(%x: !relay.tensor<4x8xf32>) -> !relay.tensor<4x8xf32> {
    %y = relay.exp %x : !relay.tensor<4x8xf32>
    func.return %y : !relay.tensor<4x8xf32>
  }

  // Each thread pads its own band, and accumulates a tile in registers.
  // CHECK-LABEL: func.func private @conv(
  // CHECK: %[[PADDED:[^ ,:]+]] = te.compute "staging"
  // CHECK: %[[CONV:[^ ,:]+]] = te.compute "conv"
  // CHECK: te.schedule
  // CHECK: te.unroll
  // CHECK: te.vectorize
  // CHECK: te.parallel %[[BAND:[^ ,:]+]]
  // CHECK: te.compute_at %[[PADDED]], %[[BAND]]
  // CHECK: te.compute_at %[[CONV]],
  // CHECK: te.unroll
  // CHECK: te.vectorize
  func.func private @conv(%x: !relay.tensor<1x2x64x64x8xf32>, %w: !relay.tensor<2x3x3x16x8xf32>) -> !relay.tensor<1x2x64x64x8xf32> {
    %c = relay.packed_conv %x, %w strides [1, 1] dilations [1, 1] pads [1, 1, 1, 1] groups 1 : !relay.tensor<1x2x64x64x8xf32>
    %y = relay.relu %c : !relay.tensor<1x2x64x64x8xf32>
    func.return %y : !relay.tensor<1x2x64x64x8xf32>
  }

  // CHECK-LABEL: func.func private @matmul(
  // CHECK: %[[PRODUCT:[^ ,:]+]] = te.compute "matmul"
  // CHECK: te.schedule
  // CHECK: te.parallel
  // CHECK: te.compute_at %[[PRODUCT]],
  // CHECK: te.unroll
  // CHECK: te.vectorize
  func.func private @matmul(%x: !relay.tensor<64x256xf32>, %w: !relay.tensor<32x256x8xf32>) -> !relay.tensor<64x32x8xf32> {
    %y = relay.packed_matmul %x, %w : !relay.tensor<64x32x8xf32>
    func.return %y : !relay.tensor<64x32x8xf32>
  }

  // The taps of a small window are unrolled.
  // CHECK-LABEL: func.func private @pool(
  // CHECK: %[[POOL:[^ ,:]+]] = te.compute "window"
  // CHECK: te.schedule
  // CHECK: %[[ROW:[^ ,:]+]], %[[COLUMN:[^ ,:]+]] = te.axes %[[POOL]]
  // CHECK: te.parallel
  // CHECK: te.compute_at %[[POOL]],
  // CHECK: te.vectorize
  // CHECK: te.unroll %[[ROW]]
  // CHECK: te.unroll %[[COLUMN]]
  func.func private @pool(%x: !relay.tensor<1x8x58x58x8xf32>) -> !relay.tensor<1x8x56x56x8xf32> {
    %y = relay.max_pool %x kernel [3, 3] strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] : !relay.tensor<1x8x56x56x8xf32>
    func.return %y : !relay.tensor<1x8x56x56x8xf32>
  }

  // CHECK-LABEL: func.func private @existing_schedule_is_kept(
  // CHECK: te.schedule
  // CHECK-NEXT: te.axes
  // CHECK-NEXT: }
  // CHECK-NEXT: func.return
  func.func private @existing_schedule_is_kept(%x: !relay.tensor<64xf32>) -> !relay.tensor<64xf32> {
    %y = te.compute (%i) -> !relay.tensor<64xf32> {
      %e = te.read %x[%i] : f32
      %f = math.exp %e : f32
      te.yield %f
    }
    te.schedule {
      %n = te.axes %y
    }
    func.return %y : !relay.tensor<64xf32>
  }
}
