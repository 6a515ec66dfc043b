// RUN: DIAGNOSE | filecheck %s

// CHECK: relay.bitwise_and: does not take float32 elements
func.func @f(%x: !relay.tensor<2xf32>) {
  %y = relay.bitwise_and %x, %x : !relay.tensor<2xf32>
  func.return
}

// -----

// CHECK: relay.bitwise_or: does not take bool elements
func.func @f(%x: !relay.tensor<2xi1>) {
  %y = relay.bitwise_or %x, %x : !relay.tensor<2xi1>
  func.return
}

// -----

// CHECK: relay.bitwise_xor: does not take float16 elements
func.func @f(%x: !relay.tensor<2xf16>) {
  %y = relay.bitwise_xor %x, %x : !relay.tensor<2xf16>
  func.return
}

// -----

// CHECK: relay.left_shift: does not take float64 elements
func.func @f(%x: !relay.tensor<2xf64>) {
  %y = relay.left_shift %x, %x : !relay.tensor<2xf64>
  func.return
}

// -----

// CHECK: relay.right_shift: does not take bool elements
func.func @f(%x: !relay.tensor<2xi1>) {
  %y = relay.right_shift %x, %x : !relay.tensor<2xi1>
  func.return
}

// -----

// CHECK: relay.fmod: does not take int32 elements
func.func @f(%x: !relay.tensor<2xi32>) {
  %y = relay.fmod %x, %x : !relay.tensor<2xi32>
  func.return
}

// -----

// CHECK: relay.atan: does not take int8 elements
func.func @f(%x: !relay.tensor<2xi8>) {
  %y = relay.atan %x : !relay.tensor<2xi8>
  func.return
}

// -----

// CHECK: float32 and int16 differ in width
func.func @f(%x: !relay.tensor<2xf32>) {
  %y = relay.reinterpret %x : !relay.tensor<2xi16>
  func.return
}

// -----

// CHECK: does not take bool elements
func.func @f(%x: !relay.tensor<2xui8>) {
  %y = relay.reinterpret %x : !relay.tensor<2xi1>
  func.return
}

// -----

// CHECK: these elements do not fit float16
func.func @f() {
  %y = relay.constant [70000.0] : !relay.tensor<f16>
  func.return
}
