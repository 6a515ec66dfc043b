// RUN: DIAGNOSE | filecheck %s

// CHECK: relay.sin: does not take int32 elements
func.func @f(%x: !relay.tensor<2xi32>) {
  %r = relay.sin %x : !relay.tensor<2xi32>
  func.return
}

// -----

// CHECK: relay.cos: does not take int32 elements
func.func @f(%x: !relay.tensor<2xi32>) {
  %r = relay.cos %x : !relay.tensor<2xi32>
  func.return
}

// -----

// CHECK: relay.gelu: does not take float64 elements
func.func @f(%x: !relay.tensor<2xf64>) {
  %r = relay.gelu %x : !relay.tensor<2xf64>
  func.return
}

// -----

// CHECK: relay.normalize: needs an axis to normalise
func.func @f(%x: !relay.tensor<f32>) {
  %r = relay.normalize %x epsilon 0.1 : !relay.tensor<f32>
  func.return
}

// -----

// CHECK: relay.batch_matmul: cannot multiply [2, 3] by [2, 3]
func.func @f(%x: !relay.tensor<2x3xf32>) {
  %r = relay.batch_matmul %x, %x width 8 : !relay.tensor<2x3xf32>
  func.return
}

// -----

// CHECK: relay.batch_matmul: width must be positive, not 0
func.func @f(%x: !relay.tensor<2x2xf32>) {
  %r = relay.batch_matmul %x, %x width 0 : !relay.tensor<2x2xf32>
  func.return
}

// -----

// CHECK: relay.attend: axes [1, 0] must name each of 2 axes once, and leave the last
func.func @f(%x: !relay.tensor<2x2xf32>) {
  %r = relay.attend %x, %x width 8 axes [1, 0] : !relay.tensor<2x2xf32>
  func.return
}
