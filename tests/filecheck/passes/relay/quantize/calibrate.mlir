// RUN: stepwell-opt %s -p 'relay-calibrate{keep-float="last*" keep-on-cpu=relu}' 2> %t.err | filecheck %s
// RUN: filecheck %s --check-prefix=WARNING < %t.err
// RUN: stepwell-opt %s -p 'relay-calibrate{keep-float="last*" keep-on-cpu=relu},relay-calibrate' | filecheck %s

// WARNING: warning: there is no calibration data

// CHECK:      stepwell.kept_on_cpu = {
// CHECK-DAG:  first = "kept on the CPU on request"
// CHECK-DAG:  "last/fc" = "kept in float on request"
// CHECK-DAG:  square = "its second operand is not constant"
// CHECK-DAG:  float_sum = "its operands are not int8"
// CHECK-DAG:  double = "it is float64"

// Two layers share the marker of their input. Each is marked where its bias and ReLU end.
// CHECK-LABEL: @main
// CHECK-NEXT: %[[X:.*]] = relay.calibrated %x scale {{[0-9.]+}} :
// CHECK:      %a = relay.matmul %[[X]], %w
// CHECK-NEXT: %biased = relay.add %a, %bias
// CHECK-NEXT: %relu = relay.relu %biased
// CHECK-NEXT: %[[A:.*]] = relay.calibrated %relu scale {{[0-9.]+}} layer
// CHECK-NEXT: %b = relay.matmul %[[X]], %w
// CHECK-NEXT: %[[B:.*]] = relay.calibrated %b scale {{[0-9.]+}} layer
// CHECK-NEXT: %sum = relay.add %[[A]], %[[B]]
// CHECK-NEXT: %[[SUM:.*]] = relay.calibrated %sum scale {{[0-9.]+}} layer
// CHECK-NEXT: %last = relay.matmul %[[SUM]], %w
// CHECK-NOT:  relay.calibrated
func.func @main(%x: !relay.tensor<2x2xf32>) -> !relay.tensor<2x2xf64> {
  %w = relay.constant [1.0, -2.0, 0.5, 3.0] : !relay.tensor<2x2xf32>
  %bias = relay.constant [1.0, -1.0] : !relay.tensor<2xf32>
  %a = relay.matmul %x, %w : !relay.tensor<2x2xf32> loc("first")
  %biased = relay.add %a, %bias : !relay.tensor<2x2xf32> loc("bias")
  %relu = relay.relu %biased : !relay.tensor<2x2xf32> loc("relu")
  %b = relay.matmul %x, %w : !relay.tensor<2x2xf32> loc("second")
  %sum = relay.add %relu, %b : !relay.tensor<2x2xf32> loc("sum")
  %last = relay.matmul %sum, %w : !relay.tensor<2x2xf32> loc("last/fc")
  %square = relay.matmul %last, %last : !relay.tensor<2x2xf32> loc("square")
  %total = relay.add %square, %sum : !relay.tensor<2x2xf32> loc("float_sum")
  %wide = relay.cast %total : !relay.tensor<2x2xf64>
  %double = relay.matmul %wide, %wide : !relay.tensor<2x2xf64> loc("double")
  func.return %double : !relay.tensor<2x2xf64>
}
