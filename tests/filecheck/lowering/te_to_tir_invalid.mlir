// RUN: DIAGNOSE -p te-to-tir | filecheck %s

// CHECK: te.unroll: loop %{{.*}} of %y is replaced by te.split; use %outer or %inner
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %a = te.compute (%i) -> !relay.tensor<8xf32> {
    %e = te.read %x[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  %y = te.compute (%i) -> !relay.tensor<8xf32> {
    %e = te.read %a[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  te.schedule {
    %n = te.axes %y
    %outer, %inner = te.split %n by 4
    te.unroll %n
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.compute_at: loop %{{.*}} of %y is replaced by te.split; use %outer or %inner
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %a = te.compute (%i) -> !relay.tensor<8xf32> {
    %e = te.read %x[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  %y = te.compute (%i) -> !relay.tensor<8xf32> {
    %e = te.read %a[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  te.schedule {
    %n = te.axes %y
    te.compute_at %a, %n
    %outer, %inner = te.split %n by 4
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.vectorize: loop %inner is already marked unroll
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %a = te.compute (%i) -> !relay.tensor<8xf32> {
    %e = te.read %x[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  %y = te.compute (%i) -> !relay.tensor<8xf32> {
    %e = te.read %a[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  te.schedule {
    %n = te.axes %y
    %outer, %inner = te.split %n by 4
    te.unroll %inner
    te.vectorize %inner
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.split: loop %outer is already marked parallel
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %a = te.compute (%i) -> !relay.tensor<8xf32> {
    %e = te.read %x[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  %y = te.compute (%i) -> !relay.tensor<8xf32> {
    %e = te.read %a[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  te.schedule {
    %n = te.axes %y
    %outer, %inner = te.split %n by 4
    te.parallel %outer
    %p, %q = te.split %outer by 2
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.fuse: the loops must be adjacent and in order, but %y has %outer, %inner; reorder them first
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %a = te.compute (%i) -> !relay.tensor<8xf32> {
    %e = te.read %x[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  %y = te.compute (%i) -> !relay.tensor<8xf32> {
    %e = te.read %a[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  te.schedule {
    %n = te.axes %y
    %outer, %inner = te.split %n by 4
    %all = te.fuse %inner, %outer
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.compute_inline: must be applied by te-inline first
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %a = te.compute (%i) -> !relay.tensor<8xf32> {
    %e = te.read %x[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  %y = te.compute (%i) -> !relay.tensor<8xf32> {
    %e = te.read %a[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  te.schedule {
    te.compute_inline %a
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.compute_at: %a cannot be computed at %outer of %y, which does not use it
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %a = te.compute (%i) -> !relay.tensor<8xf32> {
    %e = te.read %x[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  %y = te.compute (%i) -> !relay.tensor<8xf32> {
    %e = te.read %x[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  te.schedule {
    %n = te.axes %y
    %outer, %inner = te.split %n by 4
    te.compute_at %a, %outer
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.compute_at: %a cannot be computed at %outer of %y, because %b reads it outside that loop; compute %b there too, or choose another loop
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %a = te.compute (%i) -> !relay.tensor<8xf32> {
    %e = te.read %x[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  %b = te.compute (%i) -> !relay.tensor<8xf32> {
    %e = te.read %a[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  %y = te.compute (%i) -> !relay.tensor<8xf32> {
    %l = te.read %a[%i] : f32
    %r = te.read %b[%i] : f32
    %s = arith.addf %l, %r : f32
    te.yield %s
  }
  te.schedule {
    %n = te.axes %y
    %outer, %inner = te.split %n by 4
    te.compute_at %a, %outer
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.compute_at: %a cannot be computed at %inner of %y, inside the vectorised loop %inner
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %a = te.compute (%i) -> !relay.tensor<8xf32> {
    %e = te.read %x[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  %y = te.compute (%i) -> !relay.tensor<8xf32> {
    %e = te.read %a[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  te.schedule {
    %n = te.axes %y
    %outer, %inner = te.split %n by 4
    te.vectorize %inner
    te.compute_at %a, %inner
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.vectorize: loop %{{.*}} of %y runs N times, not a constant; split it and mark the inner loop
func.func private @f(%x: !relay.tensor<(N)xf32>) -> !relay.tensor<(N)xf32> {
  %y = te.compute (%i) -> !relay.tensor<(N)xf32> {
    %e = te.read %x[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  te.schedule {
    %n = te.axes %y
    te.vectorize %n
  }
  func.return %y : !relay.tensor<(N)xf32>
}

// -----

// CHECK: relay.abs: a kernel can hold only stages and a schedule
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %a = te.compute (%i) -> !relay.tensor<8xf32> {
    %e = te.read %x[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  %y = relay.abs %a : !relay.tensor<8xf32>
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: func.func: each result must come from a stage of its own
func.func private @f(%x: !relay.tensor<8xf32>) -> (!relay.tensor<8xf32>, !relay.tensor<8xf32>) {
  %a = te.compute (%i) -> !relay.tensor<8xf32> {
    %e = te.read %x[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  %y = te.compute (%i) -> !relay.tensor<8xf32> {
    %e = te.read %a[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  func.return %y, %y : !relay.tensor<8xf32>, !relay.tensor<8xf32>
}

// -----

// CHECK: func.func: must take and return only tensors
func.func private @f(%x: !relay.tensor<8xf32>, %scale: f32) -> !relay.tensor<8xf32> {
  %a = te.compute (%i) -> !relay.tensor<8xf32> {
    %e = te.read %x[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  %y = te.compute (%i) -> !relay.tensor<8xf32> {
    %e = te.read %a[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: func.func: must go through relay-lift-weights and relay-fuse-ops first
func.func @main(%x: !relay.tensor<4xf32>) -> !relay.tensor<4xf32> {
  %y = relay.abs %x : !relay.tensor<4xf32>
  func.return %y : !relay.tensor<4xf32>
}

// -----

// CHECK: func.func: nothing tells the size M in !relay.tensor<(M * 2)xf32>; make it a whole dimension of an input
func.func @main(%x: !relay.tensor<(M * 2)xf32>) -> !relay.tensor<(M * 2)xf32> {
  %y = relay.call @kernel(%x) : !relay.tensor<(M * 2)xf32>
  func.return %y : !relay.tensor<(M * 2)xf32>
}
func.func private @kernel(%x: !relay.tensor<(N)xf32>) -> !relay.tensor<(N)xf32> {
  %y = te.compute (%i) -> !relay.tensor<(N)xf32> {
    %e = te.read %x[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  func.return %y : !relay.tensor<(N)xf32>
}

// -----

func.func private @copy(%x: !relay.tensor<32xf32>) -> !relay.tensor<32xf32> {
  %y = te.compute (%i) -> !relay.tensor<32xf32> {
    %e = te.read %x[%i] : f32
    te.yield %e
  }
  func.return %y : !relay.tensor<32xf32>
}
// CHECK: relay.call: offset 64 is misaligned, or overlaps a tensor that is still needed
func.func @outdated_plan(%x: !relay.tensor<32xf32>) -> !relay.tensor<32xf32> {
  %a = relay.call @copy(%x) at [0] : !relay.tensor<32xf32>
  %b = relay.call @copy(%a) at [64] : !relay.tensor<32xf32>
  %c = relay.call @copy(%b) : !relay.tensor<32xf32>
  func.return %c : !relay.tensor<32xf32>
}

// -----

// CHECK: te.cache_write: must be applied by te-add-stages first
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %y = te.compute (%n) -> !relay.tensor<8xf32> {
    %y.e = te.read %x[%n] : f32
    te.yield %y.e
  }
  te.schedule {
    te.cache_write %y
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.read: %next must be computed within a step t of %y, and read %earlier only at t - 1 and before
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %earlier = te.state : !relay.tensor<8xf32>
  %first = te.compute (%s) -> !relay.tensor<1xf32> {
    %start = te.read %x[0] : f32
    te.yield %start
  }
  %next = te.compute (%t) -> !relay.tensor<8xf32> {
    %before = te.read %earlier[%t] : f32
    %term = te.read %x[%t] : f32
    %sum = arith.addf %before, %term : f32
    te.yield %sum
  }
  %y = te.scan init (%first) update (%next) state (%earlier)
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.compute: %z depends on a step of %y, so it must be a te.compute that only that scan's update uses; elsewhere, read %y
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %earlier = te.state : !relay.tensor<8xf32>
  %first = te.compute (%s) -> !relay.tensor<1xf32> {
    %start = te.read %x[0] : f32
    te.yield %start
  }
  %next = te.compute (%t) -> !relay.tensor<8xf32> {
    %before = te.read %earlier[%t - 1] : f32
    %term = te.read %x[%t] : f32
    %sum = arith.addf %before, %term : f32
    te.yield %sum
  }
  %y = te.scan init (%first) update (%next) state (%earlier)
  %z = te.compute (%n) -> !relay.tensor<8xf32> {
    %z.e = te.read %earlier[%n] : f32
    te.yield %z.e
  }
  func.return %z : !relay.tensor<8xf32>
}

// -----

// CHECK: te.compute: %next is part of a scan, so it is never computed whole; return the scan's result instead
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %earlier = te.state : !relay.tensor<8xf32>
  %first = te.compute (%s) -> !relay.tensor<1xf32> {
    %start = te.read %x[0] : f32
    te.yield %start
  }
  %next = te.compute (%t) -> !relay.tensor<8xf32> {
    %before = te.read %earlier[%t - 1] : f32
    %term = te.read %x[%t] : f32
    %sum = arith.addf %before, %term : f32
    te.yield %sum
  }
  %y = te.scan init (%first) update (%next) state (%earlier)
  func.return %next : !relay.tensor<8xf32>
}

// -----

// CHECK: te.tensorize: loop %ii of %y does not match intrinsic "move": it computes [2], not [4]
// CHECK-NEXT: the stage: y[n]: float32 [8] = x[n]
// CHECK-NEXT: in the loops: %ii < 2
// CHECK-NEXT: the intrinsic: moved[l]: float32 [4] = source[l]
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %y = te.compute (%n) -> !relay.tensor<8xf32> {
    %y.e = te.read %x[%n] : f32
    te.yield %y.e
  }
  te.schedule {
    %move = te.intrinsic "move" strides [[1], [1]] {
    ^bb0(%source: !relay.tensor<4xf32>):
      %moved = te.compute (%l) -> !relay.tensor<4xf32> {
        %moved.e = te.read %source[%l] : f32
        te.yield %moved.e
      }
    } body {
    ^bb0(%from: !tir.buffer<4xf32>, %to: !tir.buffer<4xf32>):
      tir.call_extern "move"(%from, %to)
    }
    %i = te.axes %y
    %io, %ii = te.split %i by 2
    te.tensorize %ii, %move
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: intrinsic "move": they compute different things
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %y = te.compute (%n) -> !relay.tensor<8xf32> {
    %y.e = te.read %x[7 - %n] : f32
    te.yield %y.e
  }
  te.schedule {
    %move = te.intrinsic "move" strides [[1], [1]] {
    ^bb0(%source: !relay.tensor<4xf32>):
      %moved = te.compute (%l) -> !relay.tensor<4xf32> {
        %moved.e = te.read %source[%l] : f32
        te.yield %moved.e
      }
    } body {
    ^bb0(%from: !tir.buffer<4xf32>, %to: !tir.buffer<4xf32>):
      tir.call_extern "move"(%from, %to)
    }
    %i = te.axes %y
    %io, %ii = te.split %i by 4
    te.tensorize %ii, %move
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: intrinsic "move": a split leaves a partial tile; use factors that divide the axes
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %y = te.compute (%n) -> !relay.tensor<8xf32> {
    %y.e = te.read %x[%n] : f32
    te.yield %y.e
  }
  te.schedule {
    %move = te.intrinsic "move" strides [[1], [1]] {
    ^bb0(%source: !relay.tensor<3xf32>):
      %moved = te.compute (%l) -> !relay.tensor<3xf32> {
        %moved.e = te.read %source[%l] : f32
        te.yield %moved.e
      }
    } body {
    ^bb0(%from: !tir.buffer<3xf32>, %to: !tir.buffer<3xf32>):
      tir.call_extern "move"(%from, %to)
    }
    %i = te.axes %y
    %io, %ii = te.split %i by 3
    te.tensorize %ii, %move
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: intrinsic "move": another stage is computed inside it
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %a = te.compute (%m) -> !relay.tensor<8xf32> {
    %a.e = te.read %x[%m] : f32
    te.yield %a.e
  }
  %y = te.compute (%n) -> !relay.tensor<8xf32> {
    %y.e = te.read %a[%n] : f32
    te.yield %y.e
  }
  te.schedule {
    %move = te.intrinsic "move" strides [[1], [1]] {
    ^bb0(%source: !relay.tensor<4xf32>):
      %moved = te.compute (%l) -> !relay.tensor<4xf32> {
        %moved.e = te.read %source[%l] : f32
        te.yield %moved.e
      }
    } body {
    ^bb0(%from: !tir.buffer<4xf32>, %to: !tir.buffer<4xf32>):
      tir.call_extern "move"(%from, %to)
    }
    %i = te.axes %y
    %io, %ii = te.split %i by 4
    te.tensorize %ii, %move
    te.compute_at %a, %ii
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: intrinsic "rows": it has no update, which it needs as part of the reduction is outside it
func.func private @f(%x: !relay.tensor<8x8xf32>) -> !relay.tensor<8xf32> {
  %y = te.compute (%r) reduce (%c < 8) -> !relay.tensor<8xf32> {
    %e = te.read %x[%r, %c] : f32
    te.yield %e
  } from (0.000000e+00 : f32) combine (%old, %new) {
    %sum = arith.addf %old, %new : f32
    te.yield %sum
  }
  te.schedule {
    %rows = te.intrinsic "rows" strides [[s, 1], [1]] {
    ^bb0(%tile: !relay.tensor<2x4xf32>):
      %sums = te.compute (%p) reduce (%q < 4) -> !relay.tensor<2xf32> {
        %v = te.read %tile[%p, %q] : f32
        te.yield %v
      } from (0.000000e+00 : f32) combine (%so_far, %term) {
        %more = arith.addf %so_far, %term : f32
        te.yield %more
      }
    } body {
    ^bb0(%body.in: !tir.buffer<(s + 4)xf32>, %body.out: !tir.buffer<2xf32>):
      tir.call_extern "body"(%body.in, %body.out)
    }
    %i, %k = te.axes %y
    %io, %ii = te.split %i by 2
    %ko, %ki = te.split %k by 4
    te.reorder %ko, %ii
    te.tensorize %ii, %rows
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: intrinsic "rows": %x has strides [8, 1], not [4, 1]
func.func private @f(%x: !relay.tensor<8x8xf32>) -> !relay.tensor<8xf32> {
  %y = te.compute (%r) reduce (%c < 8) -> !relay.tensor<8xf32> {
    %e = te.read %x[%r, %c] : f32
    te.yield %e
  } from (0.000000e+00 : f32) combine (%old, %new) {
    %sum = arith.addf %old, %new : f32
    te.yield %sum
  }
  te.schedule {
    %rows = te.intrinsic "rows" strides [[4, 1], [1]] {
    ^bb0(%tile: !relay.tensor<2x4xf32>):
      %sums = te.compute (%p) reduce (%q < 4) -> !relay.tensor<2xf32> {
        %v = te.read %tile[%p, %q] : f32
        te.yield %v
      } from (0.000000e+00 : f32) combine (%so_far, %term) {
        %more = arith.addf %so_far, %term : f32
        te.yield %more
      }
    } body {
    ^bb0(%body.in: !tir.buffer<8xf32>, %body.out: !tir.buffer<2xf32>):
      tir.call_extern "body"(%body.in, %body.out)
    } reset {
    ^bb0(%reset.in: !tir.buffer<8xf32>, %reset.out: !tir.buffer<2xf32>):
      tir.call_extern "reset"(%reset.out)
    } update {
    ^bb0(%update.in: !tir.buffer<8xf32>, %update.out: !tir.buffer<2xf32>):
      tir.call_extern "update"(%update.in, %update.out)
    }
    %i, %k = te.axes %y
    %io, %ii = te.split %i by 2
    %ko, %ki = te.split %k by 4
    te.reorder %ko, %ii
    te.tensorize %ii, %rows
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.prefetch: %a must be computed whole to be prefetched
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %a = te.compute (%m) -> !relay.tensor<8xf32> {
    %a.e = te.read %x[%m] : f32
    te.yield %a.e
  }
  %y = te.compute (%n) -> !relay.tensor<8xf32> {
    %y.e = te.read %a[%n] : f32
    te.yield %y.e
  }
  te.schedule {
    %i = te.axes %y
    te.compute_at %a, %i
    te.prefetch %a, %i offset 1
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.split: loop %i is already marked auto_unroll
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %y = te.compute (%n) -> !relay.tensor<8xf32> {
    %y.e = te.read %x[%n] : f32
    te.yield %y.e
  }
  te.schedule {
    %i = te.axes %y
    te.auto_unroll %i steps 4
    %io, %ii = te.split %i by 4
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.parallel: loop %i is already marked bind
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %y = te.compute (%n) -> !relay.tensor<8xf32> {
    %y.e = te.read %x[%n] : f32
    te.yield %y.e
  }
  te.schedule {
    %i = te.axes %y
    te.bind %i thread "blockIdx.x"
    te.parallel %i
  }
  func.return %y : !relay.tensor<8xf32>
}
