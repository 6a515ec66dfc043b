// RUN: DIAGNOSE | filecheck %s

// CHECK: relay.sizes: lists 2 values, which do not fill !relay.tensor<3xi64>
func.func @f(%x: !relay.tensor<(N)xf32>) {
  %r = relay.sizes values [N, 1] : !relay.tensor<3xi64>
  func.return
}

// -----

// CHECK: relay.iota: its operands give !relay.tensor<(N)xi64>, not !relay.tensor<(N)xf32>
func.func @f(%x: !relay.tensor<(N)xf32>) {
  %r = relay.iota : !relay.tensor<(N)xf32>
  func.return
}

// -----

// CHECK: relay.slice: reads outside the N elements of axis 0
func.func @f(%x: !relay.tensor<(N)xf32>) {
  %r = relay.slice %x starts [N] steps [1] : !relay.tensor<1xf32>
  func.return
}

// -----

// CHECK: relay.pad: before and after must each hold 1 amounts, none negative
func.func @f(%x: !relay.tensor<(N)xf32>, %v: !relay.tensor<f32>) {
  %r = relay.pad %x, %v before [N + 1] after [-N - 1] mode "constant" : !relay.tensor<(N)xf32>
  func.return
}

// -----

// CHECK: relay.require: needs a condition
func.func @f() {
  "relay.require"() <{conditions = #relay.sizes<>, message = "why"}> : () -> ()
  func.return
}
