// RUN: stepwell-opt %s -p relay-plan-memory | filecheck %s

func.func private @add(%a: !relay.tensor<(N)xf32>, %b: !relay.tensor<(N)xf32>) -> !relay.tensor<(N)xf32> {
  %y = relay.add %a, %b : !relay.tensor<(N)xf32>
  func.return %y : !relay.tensor<(N)xf32>
}

// A call never writes over its own argument, and the caller provides the result.
// CHECK-LABEL: func.func @chain_alternates(
// CHECK: relay.call {{.*}} at [0]
// CHECK: relay.call {{.*}} at [256]
// CHECK: relay.call {{.*}} at [0]
// CHECK: relay.call {{.*}} at [-1]
func.func @chain_alternates(%x: !relay.tensor<64xf32>) -> !relay.tensor<64xf32> {
  %a = relay.call @add(%x, %x) : !relay.tensor<64xf32>
  %b = relay.call @add(%a, %a) : !relay.tensor<64xf32>
  %c = relay.call @add(%b, %b) : !relay.tensor<64xf32>
  %y = relay.call @add(%c, %c) : !relay.tensor<64xf32>
  func.return %y : !relay.tensor<64xf32>
}

// CHECK-LABEL: func.func @live_value_is_kept(
// CHECK: relay.call {{.*}} at [0]
// CHECK: relay.call {{.*}} at [256]
// CHECK: relay.call {{.*}} at [512]
// CHECK: relay.call {{.*}} at [-1]
func.func @live_value_is_kept(%x: !relay.tensor<64xf32>) -> !relay.tensor<64xf32> {
  %a = relay.call @add(%x, %x) : !relay.tensor<64xf32>
  %b = relay.call @add(%a, %a) : !relay.tensor<64xf32>
  %c = relay.call @add(%b, %b) : !relay.tensor<64xf32>
  %y = relay.call @add(%c, %a) : !relay.tensor<64xf32>
  func.return %y : !relay.tensor<64xf32>
}

// CHECK-LABEL: func.func @live_view_keeps_its_storage(
// CHECK: relay.call {{.*}} at [0]
// CHECK: relay.call {{.*}} at [256]
// CHECK: relay.call {{.*}} at [-1]
func.func @live_view_keeps_its_storage(%x: !relay.tensor<64xf32>) -> !relay.tensor<64xf32> {
  %a = relay.call @add(%x, %x) : !relay.tensor<64xf32>
  %square = relay.reshape %a : !relay.tensor<8x8xf32>
  %view = relay.reshape %square : !relay.tensor<64xf32>
  %b = relay.call @add(%x, %x) : !relay.tensor<64xf32>
  %y = relay.call @add(%b, %view) : !relay.tensor<64xf32>
  func.return %y : !relay.tensor<64xf32>
}

// CHECK-LABEL: func.func @returned_through_a_view(
// CHECK: relay.call {{.*}} at [-1]
func.func @returned_through_a_view(%x: !relay.tensor<64xf32>) -> !relay.tensor<8x8xf32> {
  %a = relay.call @add(%x, %x) : !relay.tensor<64xf32>
  %y = relay.reshape %a : !relay.tensor<8x8xf32>
  func.return %y : !relay.tensor<8x8xf32>
}

// CHECK-LABEL: func.func @offsets_are_aligned(
// CHECK: relay.call {{.*}} at [0]
// CHECK: relay.call {{.*}} at [64]
// CHECK: relay.call {{.*}} at [-1]
func.func @offsets_are_aligned(%x: !relay.tensor<3xf32>) -> !relay.tensor<3xf32> {
  %a = relay.call @add(%x, %x) : !relay.tensor<3xf32>
  %b = relay.call @add(%a, %a) : !relay.tensor<3xf32>
  %y = relay.call @add(%b, %b) : !relay.tensor<3xf32>
  func.return %y : !relay.tensor<3xf32>
}

// CHECK-LABEL: func.func @symbolic_size(
// CHECK: relay.call {{.*}} at [-1]
// CHECK: relay.call {{.*}} at [-1]
func.func @symbolic_size(%x: !relay.tensor<(M)xf32>) -> !relay.tensor<(M)xf32> {
  %a = relay.call @add(%x, %x) : !relay.tensor<(M)xf32>
  %y = relay.call @add(%a, %a) : !relay.tensor<(M)xf32>
  func.return %y : !relay.tensor<(M)xf32>
}
