// RUN: stepwell-opt %s --split-input-file -p relay-dce | filecheck %s

// CHECK-LABEL: func.func @unused_chain(
// CHECK-NEXT: %[[Y:[^ ,:]+]] = relay.abs
// CHECK-NEXT: func.return %[[Y]]
func.func @unused_chain(%x: !relay.tensor<4xf32>) -> !relay.tensor<4xf32> {
  %a = relay.exp %x : !relay.tensor<4xf32>
  %b = relay.log %a : !relay.tensor<4xf32>
  %y = relay.abs %x : !relay.tensor<4xf32>
  func.return %y : !relay.tensor<4xf32>
}

// -----

// A kernel goes once its only call does.
// CHECK-LABEL: builtin.module
// CHECK-NEXT: func.func private @called(
// CHECK-NOT: @uncalled
// CHECK: func.func @kernels(
// CHECK-NEXT: relay.call @called(
// CHECK-NEXT: func.return
func.func private @uncalled(%x: !relay.tensor<4xf32>) -> !relay.tensor<4xf32> {
  %y = relay.exp %x : !relay.tensor<4xf32>
  func.return %y : !relay.tensor<4xf32>
}
func.func private @called(%x: !relay.tensor<4xf32>) -> !relay.tensor<4xf32> {
  %y = relay.exp %x : !relay.tensor<4xf32>
  func.return %y : !relay.tensor<4xf32>
}
func.func @kernels(%x: !relay.tensor<4xf32>) -> !relay.tensor<4xf32> {
  %dead = relay.call @uncalled(%x) : !relay.tensor<4xf32>
  %y = relay.call @called(%x) : !relay.tensor<4xf32>
  func.return %y : !relay.tensor<4xf32>
}

// -----

// CHECK-LABEL: func.func @parameters(
// CHECK-NEXT: relay.param "read"
// CHECK: relay.prepare
// CHECK-NEXT: %[[W:[^ ,:]+]] = relay.weight "b"
// CHECK-NEXT: relay.define_param "read" = %[[W]]
// CHECK-NEXT: }
func.func @parameters() -> !relay.tensor<4xf32> {
  %dead = relay.param "unread" : !relay.tensor<4xf32>
  %y = relay.param "read" : !relay.tensor<4xf32>
  func.return %y : !relay.tensor<4xf32>
}
relay.prepare {
  %a = relay.weight "a" : !relay.tensor<4xf32>
  relay.define_param "unread" = %a
  %b = relay.weight "b" : !relay.tensor<4xf32>
  relay.define_param "read" = %b
}
