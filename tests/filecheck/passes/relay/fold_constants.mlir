// RUN: stepwell-opt %s -p relay-fold-constants | filecheck %s
// RUN: stepwell-opt %s -p 'relay-fold-constants{max-size=17}' | filecheck %s --check-prefix=LARGER

// CHECK-LABEL: func.func @chain(
// CHECK: %[[Y:[^ ,:]+]] = relay.constant [9.0, 8.0]
// CHECK-NEXT: func.return %[[Y]]
func.func @chain() -> !relay.tensor<2xf32> {
  %a = relay.constant [1.0, 2.0] : !relay.tensor<2xf32>
  %b = relay.constant [10.0] : !relay.tensor<f32>
  %c = relay.subtract %a, %b : !relay.tensor<2xf32>
  %y = relay.abs %c : !relay.tensor<2xf32>
  func.return %y : !relay.tensor<2xf32>
}

// As at run time: towards zero, and 0 for a divisor of zero.
// CHECK-LABEL: func.func @integer_division(
// CHECK: %[[Y:[^ ,:]+]] = relay.constant [-3, 0]
// CHECK-NEXT: func.return %[[Y]]
func.func @integer_division() -> !relay.tensor<2xi32> {
  %a = relay.constant [-7, 7] : !relay.tensor<2xi32>
  %b = relay.constant [2, 0] : !relay.tensor<2xi32>
  %y = relay.divide %a, %b : !relay.tensor<2xi32>
  func.return %y : !relay.tensor<2xi32>
}

// CHECK-LABEL: func.func @too_large(
// CHECK: relay.broadcast_to
// LARGER-LABEL: @too_large(
// LARGER: relay.constant {{.*}} : !relay.tensor<17xi8>
func.func @too_large() -> !relay.tensor<17xi8> {
  %a = relay.constant [1] : !relay.tensor<i8>
  %y = relay.broadcast_to %a : !relay.tensor<17xi8>
  func.return %y : !relay.tensor<17xi8>
}

// Work on weights is left to relay-lift-weights.
// CHECK-LABEL: func.func @weight(
// CHECK: relay.add
func.func @weight() -> !relay.tensor<4xf32> {
  %w = relay.weight "w" : !relay.tensor<4xf32>
  %a = relay.constant [2.0] : !relay.tensor<f32>
  %y = relay.add %w, %a : !relay.tensor<4xf32>
  func.return %y : !relay.tensor<4xf32>
}

// CHECK-LABEL: func.func @reshapes_compose(
// CHECK-SAME: %[[X:[^ ,:]+]]:
// CHECK: relay.reshape %[[X]] : !relay.tensor<24xf32>
func.func @reshapes_compose(%x: !relay.tensor<2x3x4xf32>) -> !relay.tensor<24xf32> {
  %a = relay.reshape %x : !relay.tensor<6x4xf32>
  %y = relay.reshape %a : !relay.tensor<24xf32>
  func.return %y : !relay.tensor<24xf32>
}

// CHECK-LABEL: func.func @reshapes_cancel(
// CHECK-SAME: %[[X:[^ ,:]+]]:
// CHECK: func.return %[[X]] :
func.func @reshapes_cancel(%x: !relay.tensor<2x3x4xf32>) -> !relay.tensor<2x3x4xf32> {
  %a = relay.reshape %x : !relay.tensor<24xf32>
  %y = relay.reshape %a : !relay.tensor<2x3x4xf32>
  func.return %y : !relay.tensor<2x3x4xf32>
}

// These do not commute, so composing them backwards fails.
// CHECK-LABEL: func.func @transposes_compose(
// CHECK-SAME: %[[X:[^ ,:]+]]:
// CHECK: relay.transpose %[[X]] axes [1, 2, 0]
func.func @transposes_compose(%x: !relay.tensor<2x3x4xf32>) -> !relay.tensor<3x4x2xf32> {
  %a = relay.transpose %x axes [1, 0, 2] : !relay.tensor<3x2x4xf32>
  %y = relay.transpose %a axes [0, 2, 1] : !relay.tensor<3x4x2xf32>
  func.return %y : !relay.tensor<3x4x2xf32>
}

// CHECK-LABEL: func.func @transposes_cancel(
// CHECK-SAME: %[[X:[^ ,:]+]]:
// CHECK: func.return %[[X]] :
func.func @transposes_cancel(%x: !relay.tensor<2x3x4xf32>) -> !relay.tensor<2x3x4xf32> {
  %a = relay.transpose %x axes [1, 2, 0] : !relay.tensor<3x4x2xf32>
  %y = relay.transpose %a axes [2, 0, 1] : !relay.tensor<2x3x4xf32>
  func.return %y : !relay.tensor<2x3x4xf32>
}
