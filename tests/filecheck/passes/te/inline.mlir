// RUN: DIAGNOSE -p te-inline | filecheck %s

// CHECK-LABEL: func.func private @indices_compose(
// CHECK-SAME: %[[X:[^ ,:]+]]:
// CHECK-NEXT: te.compute (%[[I:[^ ,:]+]]) -> !relay.tensor<8xf32>
// CHECK-NEXT: %[[E:[^ ,:]+]] = te.read %[[X]][%[[I]] * 2 + 2]
// CHECK-NEXT: %[[F:[^ ,:]+]] = math.exp %[[E]]
// CHECK-NEXT: math.log %[[F]]
// CHECK-NOT: te.compute
// CHECK: func.return
func.func private @indices_compose(%x: !relay.tensor<20xf32>) -> !relay.tensor<8xf32> {
  %a = te.compute (%i) -> !relay.tensor<10xf32> {
    %e = te.read %x[%i * 2] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  %y = te.compute (%i) -> !relay.tensor<8xf32> {
    %e = te.read %a[%i + 1] : f32
    %f = math.log %e : f32
    te.yield %f
  }
  te.schedule {
    te.compute_inline %a
  }
  func.return %y : !relay.tensor<8xf32>
}

// CHECK-LABEL: func.func private @one_element_is_computed_once(
// CHECK: %[[F:[^ ,:]+]] = math.exp
// CHECK-NEXT: arith.addf %[[F]], %[[F]]
func.func private @one_element_is_computed_once(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %a = te.compute (%i) -> !relay.tensor<8xf32> {
    %e = te.read %x[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  %y = te.compute (%i) -> !relay.tensor<8xf32> {
    %l = te.read %a[%i] : f32
    %r = te.read %a[%i] : f32
    %s = arith.addf %l, %r : f32
    te.yield %s
  }
  te.schedule {
    te.compute_inline %a
  }
  func.return %y : !relay.tensor<8xf32>
}

// CHECK-LABEL: func.func private @different_elements(
// CHECK: %[[F:[^ ,:]+]] = math.exp
// CHECK: %[[G:[^ ,:]+]] = math.exp
// CHECK-NEXT: arith.addf %[[F]], %[[G]]
func.func private @different_elements(%x: !relay.tensor<9xf32>) -> !relay.tensor<8xf32> {
  %a = te.compute (%i) -> !relay.tensor<9xf32> {
    %e = te.read %x[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  %y = te.compute (%i) -> !relay.tensor<8xf32> {
    %l = te.read %a[%i] : f32
    %r = te.read %a[%i + 1] : f32
    %s = arith.addf %l, %r : f32
    te.yield %s
  }
  te.schedule {
    te.compute_inline %a
  }
  func.return %y : !relay.tensor<8xf32>
}

// CHECK-LABEL: func.func private @chain_of_reshapes(
// CHECK-SAME: %[[X:[^ ,:]+]]:
// CHECK-NEXT: te.compute (%[[I:[^ ,:]+]])
// CHECK-NEXT: te.read %[[X]][%[[I]]]
func.func private @chain_of_reshapes(%x: !relay.tensor<12xf32>) -> !relay.tensor<12xf32> {
  %a = te.compute (%i, %j) -> !relay.tensor<3x4xf32> {
    %e = te.read %x[%i * 4 + %j] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  %b = te.compute (%i) -> !relay.tensor<12xf32> {
    %e = te.read %a[%i floordiv 4, %i mod 4] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  %y = te.compute (%i) -> !relay.tensor<12xf32> {
    %e = te.read %b[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  te.schedule {
    te.compute_inline %a
    te.compute_inline %b
  }
  func.return %y : !relay.tensor<12xf32>
}

// CHECK-LABEL: func.func private @not_asked(
// CHECK-NEXT: %[[A:[^ ,:]+]] = te.compute
// CHECK: te.read %[[A]][
func.func private @not_asked(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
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

// CHECK: te.unroll: an inlined stage has no loops to schedule, so loop %n of %a does not exist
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
    %n = te.axes %a
    te.unroll %n
    te.compute_inline %a
  }
  func.return %y : !relay.tensor<8xf32>
}
