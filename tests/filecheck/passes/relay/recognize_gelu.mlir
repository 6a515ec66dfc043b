// RUN: stepwell-opt %s -p 'relay-recognize-gelu' | filecheck %s

// CHECK-LABEL: func.func @erf(
// CHECK-NEXT: relay.gelu %x :
// CHECK-NEXT: func.return
func.func @erf(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %root = relay.constant [1.4142135] : !relay.tensor<f32>
  %one = relay.constant [1.0] : !relay.tensor<f32>
  %half = relay.constant [0.5] : !relay.tensor<f32>
  %a = relay.divide %x, %root : !relay.tensor<8xf32>
  %b = relay.erf %a : !relay.tensor<8xf32>
  %c = relay.add %one, %b : !relay.tensor<8xf32>
  %d = relay.multiply %x, %half : !relay.tensor<8xf32>
  %y = relay.multiply %c, %d : !relay.tensor<8xf32>
  func.return %y : !relay.tensor<8xf32>
}

// The cube is factored, as `x * (1 + c * x * x)`.
// CHECK-LABEL: func.func @tanh(
// CHECK-NEXT: relay.gelu %x tanh :
func.func @tanh(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %c = relay.constant [0.044715] : !relay.tensor<f32>
  %s = relay.constant [0.7978846] : !relay.tensor<f32>
  %one = relay.constant [1.0] : !relay.tensor<f32>
  %half = relay.constant [0.5] : !relay.tensor<f32>
  %0 = relay.multiply %x, %x : !relay.tensor<8xf32>
  %1 = relay.multiply %c, %0 : !relay.tensor<8xf32>
  %2 = relay.add %1, %one : !relay.tensor<8xf32>
  %3 = relay.multiply %x, %s : !relay.tensor<8xf32>
  %4 = relay.multiply %3, %2 : !relay.tensor<8xf32>
  %5 = relay.tanh %4 : !relay.tensor<8xf32>
  %6 = relay.add %5, %one : !relay.tensor<8xf32>
  %7 = relay.multiply %6, %x : !relay.tensor<8xf32>
  %y = relay.multiply %half, %7 : !relay.tensor<8xf32>
  func.return %y : !relay.tensor<8xf32>
}

// CHECK-LABEL: func.func @another_constant(
// CHECK: relay.erf
func.func @another_constant(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %root = relay.constant [1.41] : !relay.tensor<f32>
  %one = relay.constant [1.0] : !relay.tensor<f32>
  %half = relay.constant [0.5] : !relay.tensor<f32>
  %a = relay.divide %x, %root : !relay.tensor<8xf32>
  %b = relay.erf %a : !relay.tensor<8xf32>
  %c = relay.add %one, %b : !relay.tensor<8xf32>
  %d = relay.multiply %x, %half : !relay.tensor<8xf32>
  %y = relay.multiply %c, %d : !relay.tensor<8xf32>
  func.return %y : !relay.tensor<8xf32>
}

// CHECK-LABEL: func.func @gate_of_another_value(
// CHECK: relay.erf
func.func @gate_of_another_value(%x: !relay.tensor<8xf32>, %z: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %root = relay.constant [1.4142135] : !relay.tensor<f32>
  %one = relay.constant [1.0] : !relay.tensor<f32>
  %half = relay.constant [0.5] : !relay.tensor<f32>
  %a = relay.divide %x, %root : !relay.tensor<8xf32>
  %b = relay.erf %a : !relay.tensor<8xf32>
  %c = relay.add %one, %b : !relay.tensor<8xf32>
  %d = relay.multiply %z, %half : !relay.tensor<8xf32>
  %y = relay.multiply %c, %d : !relay.tensor<8xf32>
  func.return %y : !relay.tensor<8xf32>
}
