// RUN: DIAGNOSE -p relay-to-te | filecheck %s

// CHECK-LABEL: func.func private @broadcast(
// CHECK-SAME: %[[X:[^ ,:]+]]: !relay.tensor<2x1xf32>, %[[B:[^ ,:]+]]:
// CHECK-NEXT: te.compute (%[[I:[^ ,:]+]], %[[J:[^ ,:]+]]) -> !relay.tensor<2x3xf32>
// CHECK-NEXT: %[[L:[^ ,:]+]] = te.read %[[X]][%[[I]], 0]
// CHECK-NEXT: %[[R:[^ ,:]+]] = te.read %[[B]][%[[J]]]
// CHECK-NEXT: %[[D:[^ ,:]+]] = arith.subf %[[L]], %[[R]]
// CHECK-NEXT: te.yield %[[D]]
func.func private @broadcast(%x: !relay.tensor<2x1xf32>, %b: !relay.tensor<3xf32>) -> !relay.tensor<2x3xf32> {
  %y = relay.subtract %x, %b : !relay.tensor<2x3xf32>
  func.return %y : !relay.tensor<2x3xf32>
}

// Scalars are signless, so the sign moves into the op.
// CHECK-LABEL: func.func private @unsigned(
// CHECK: tir.cmp ult
func.func private @unsigned(%x: !relay.tensor<4xui8>) -> !relay.tensor<4xi1> {
  %y = relay.less %x, %x : !relay.tensor<4xi1>
  func.return %y : !relay.tensor<4xi1>
}

// CHECK-LABEL: func.func private @transpose(
// CHECK-NEXT: te.compute (%[[I:[^ ,:]+]], %[[J:[^ ,:]+]], %[[K:[^ ,:]+]])
// CHECK-NEXT: te.read %{{[^ ,]+}}[%[[K]], %[[I]], %[[J]]]
func.func private @transpose(%x: !relay.tensor<2x3x4xf32>) -> !relay.tensor<3x4x2xf32> {
  %y = relay.transpose %x axes [1, 2, 0] : !relay.tensor<3x4x2xf32>
  func.return %y : !relay.tensor<3x4x2xf32>
}

// CHECK-LABEL: func.func private @slice(
// CHECK-NEXT: te.compute (%[[I:[^ ,:]+]])
// CHECK-NEXT: te.read %{{[^ ,]+}}[%[[I]] * 2 + 1]
func.func private @slice(%x: !relay.tensor<9xf32>) -> !relay.tensor<4xf32> {
  %y = relay.slice %x starts [1] steps [2] : !relay.tensor<4xf32>
  func.return %y : !relay.tensor<4xf32>
}

// CHECK-LABEL: func.func private @symbolic_reshape(
// CHECK-NEXT: te.compute (%[[I:[^ ,:]+]]) -> !relay.tensor<(N * 3)xf32>
// CHECK-NEXT: te.read %{{[^ ,]+}}[%[[I]] floordiv 3, %[[I]] mod 3]
func.func private @symbolic_reshape(%x: !relay.tensor<(N)x3xf32>) -> !relay.tensor<(N * 3)xf32> {
  %y = relay.reshape %x : !relay.tensor<(N * 3)xf32>
  func.return %y : !relay.tensor<(N * 3)xf32>
}

// CHECK-LABEL: func.func private @reduction_ends_in_a_plain_stage(
// CHECK: %[[MAX:[^ ,:]+]] = te.compute {{.*}}reduce (%{{[^ ,]+}} < 3)
// CHECK: from (0x{{(?i:ff800000)}} : f32)
// CHECK-NEXT: arith.maximumf
// CHECK: %[[Y:[^ ,:]+]] = te.compute (%{{[^ ,]+}}, %{{[^ ,]+}}) ->
// CHECK-NEXT: te.read %[[MAX]][
// CHECK: func.return %[[Y]]
func.func private @reduction_ends_in_a_plain_stage(%x: !relay.tensor<2x3xf32>) -> !relay.tensor<2x1xf32> {
  %y = relay.reduce %x kind "max" axes [1] : !relay.tensor<2x1xf32>
  func.return %y : !relay.tensor<2x1xf32>
}

// CHECK-LABEL: func.func private @padded_conv(
// CHECK: %[[PADDED:[^ ,:]+]] = te.compute "staging" {{.*}} -> !relay.tensor<1x1x8x8x8xf32>
// CHECK-NEXT: tir.test
// CHECK: te.compute "conv" {{.*}} reduce (%{{[^ ,]+}} < 3, %{{[^ ,]+}} < 3, %{{[^ ,]+}} < 8)
// CHECK-NEXT: te.read %[[PADDED]][
func.func private @padded_conv(%x: !relay.tensor<1x1x6x6x8xf32>, %w: !relay.tensor<1x3x3x8x8xf32>) -> !relay.tensor<1x1x6x6x8xf32> {
  %c = relay.packed_conv %x, %w strides [1, 1] dilations [1, 1] pads [1, 1, 1, 1] groups 1 : !relay.tensor<1x1x6x6x8xf32>
  %y = relay.relu %c : !relay.tensor<1x1x6x6x8xf32>
  func.return %y : !relay.tensor<1x1x6x6x8xf32>
}

// CHECK-LABEL: func.func @graph_is_left_alone(
// CHECK-NEXT: relay.exp
func.func @graph_is_left_alone(%x: !relay.tensor<4xf32>) -> !relay.tensor<4xf32> {
  %y = relay.exp %x : !relay.tensor<4xf32>
  func.return %y : !relay.tensor<4xf32>
}

// -----

// CHECK: relay.batch_norm: must be expanded by relay-simplify-inference first
func.func private @f(%x: !relay.tensor<4x4xf32>, %s: !relay.tensor<4xf32>) -> !relay.tensor<4x4xf32> {
  %y = relay.batch_norm %x, %s, %s, %s, %s epsilon 0.5 : !relay.tensor<4x4xf32>
  func.return %y : !relay.tensor<4x4xf32>
}

// -----

// CHECK: relay.weight: cannot be inside a kernel; pass its result as an argument
func.func private @f() -> !relay.tensor<4xf32> {
  %y = relay.weight "w" : !relay.tensor<4xf32>
  func.return %y : !relay.tensor<4xf32>
}
