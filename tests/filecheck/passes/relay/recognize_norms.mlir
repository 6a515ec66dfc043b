// RUN: stepwell-opt %s -p 'relay-recognize-norms' | filecheck %s

// CHECK-LABEL: func.func @layer(
// CHECK-NEXT: relay.normalize %x epsilon 0.5 centre :
func.func @layer(%x: !relay.tensor<4x4xf32>) -> !relay.tensor<4x4xf32> {
  %n = relay.constant [4.0] : !relay.tensor<f32>
  %eps = relay.constant [0.5] : !relay.tensor<f32>
  %one = relay.constant [1.0] : !relay.tensor<f32>
  %sum = relay.reduce %x kind "sum" axes [1] : !relay.tensor<4x1xf32>
  %mean = relay.divide %sum, %n : !relay.tensor<4x1xf32>
  %c = relay.subtract %x, %mean : !relay.tensor<4x4xf32>
  %square = relay.multiply %c, %c : !relay.tensor<4x4xf32>
  %total = relay.reduce %square kind "sum" axes [1] : !relay.tensor<4x1xf32>
  %variance = relay.divide %total, %n : !relay.tensor<4x1xf32>
  %shifted = relay.add %variance, %eps : !relay.tensor<4x1xf32>
  %root = relay.sqrt %shifted : !relay.tensor<4x1xf32>
  %y = relay.divide %c, %root : !relay.tensor<4x4xf32>
  func.return %y : !relay.tensor<4x4xf32>
}

// What remains is an RMS normalisation, here through a reciprocal.
// CHECK-LABEL: func.func @centred_along_another_axis(
// CHECK: relay.normalize %c epsilon 0.5 :
func.func @centred_along_another_axis(%x: !relay.tensor<4x4xf32>) -> !relay.tensor<4x4xf32> {
  %n = relay.constant [4.0] : !relay.tensor<f32>
  %eps = relay.constant [0.5] : !relay.tensor<f32>
  %one = relay.constant [1.0] : !relay.tensor<f32>
  %sum = relay.reduce %x kind "sum" axes [0] : !relay.tensor<1x4xf32>
  %mean = relay.divide %sum, %n : !relay.tensor<1x4xf32>
  %c = relay.subtract %x, %mean : !relay.tensor<4x4xf32>
  %square = relay.multiply %c, %c : !relay.tensor<4x4xf32>
  %total = relay.reduce %square kind "sum" axes [1] : !relay.tensor<4x1xf32>
  %variance = relay.divide %total, %n : !relay.tensor<4x1xf32>
  %shifted = relay.add %variance, %eps : !relay.tensor<4x1xf32>
  %root = relay.sqrt %shifted : !relay.tensor<4x1xf32>
  %r = relay.divide %one, %root : !relay.tensor<4x1xf32>
  %y = relay.multiply %r, %c : !relay.tensor<4x4xf32>
  func.return %y : !relay.tensor<4x4xf32>
}

// CHECK-LABEL: func.func @not_a_mean(
// CHECK: relay.sqrt
func.func @not_a_mean(%x: !relay.tensor<4x4xf32>) -> !relay.tensor<4x4xf32> {
  %n = relay.constant [3.0] : !relay.tensor<f32>
  %eps = relay.constant [0.5] : !relay.tensor<f32>
  %one = relay.constant [1.0] : !relay.tensor<f32>
  %sum = relay.reduce %x kind "sum" axes [1] : !relay.tensor<4x1xf32>
  %mean = relay.divide %sum, %n : !relay.tensor<4x1xf32>
  %c = relay.subtract %x, %mean : !relay.tensor<4x4xf32>
  %square = relay.multiply %c, %c : !relay.tensor<4x4xf32>
  %total = relay.reduce %square kind "sum" axes [1] : !relay.tensor<4x1xf32>
  %variance = relay.divide %total, %n : !relay.tensor<4x1xf32>
  %shifted = relay.add %variance, %eps : !relay.tensor<4x1xf32>
  %root = relay.sqrt %shifted : !relay.tensor<4x1xf32>
  %y = relay.divide %c, %root : !relay.tensor<4x4xf32>
  func.return %y : !relay.tensor<4x4xf32>
}

// CHECK-LABEL: func.func @leading_axis(
// CHECK: relay.sqrt
func.func @leading_axis(%x: !relay.tensor<4x4xf32>) -> !relay.tensor<4x4xf32> {
  %n = relay.constant [4.0] : !relay.tensor<f32>
  %eps = relay.constant [0.5] : !relay.tensor<f32>
  %one = relay.constant [1.0] : !relay.tensor<f32>
  %sum = relay.reduce %x kind "sum" axes [0] : !relay.tensor<1x4xf32>
  %mean = relay.divide %sum, %n : !relay.tensor<1x4xf32>
  %c = relay.subtract %x, %mean : !relay.tensor<4x4xf32>
  %square = relay.multiply %c, %c : !relay.tensor<4x4xf32>
  %total = relay.reduce %square kind "sum" axes [0] : !relay.tensor<1x4xf32>
  %variance = relay.divide %total, %n : !relay.tensor<1x4xf32>
  %shifted = relay.add %variance, %eps : !relay.tensor<1x4xf32>
  %root = relay.sqrt %shifted : !relay.tensor<1x4xf32>
  %y = relay.divide %c, %root : !relay.tensor<4x4xf32>
  func.return %y : !relay.tensor<4x4xf32>
}
