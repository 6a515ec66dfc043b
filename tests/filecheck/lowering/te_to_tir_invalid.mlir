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

// CHECK: func.func: !relay.tensor<(N)xf32> depends on N, and only fixed shapes can be compiled; replace it with a number
func.func @main(%x: !relay.tensor<4xf32>) -> !relay.tensor<4xf32> {
  %y = relay.call @kernel(%x) : !relay.tensor<4xf32>
  func.return %y : !relay.tensor<4xf32>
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
