// RUN: stepwell-opt %s --split-input-file -p relay-fuse-ops | filecheck %s
// RUN: stepwell-opt %s --split-input-file -p 'relay-fuse-ops{max-ops=1}' | filecheck %s --check-prefix=APART

// CHECK-LABEL: func.func private @fused_matmul_add_relu(
// CHECK-SAME: %[[IN:[^ ,:]+]]:
// CHECK-NEXT: %[[ONE:[^ ,:]+]] = relay.constant [1.0]
// CHECK-NEXT: %[[M:[^ ,:]+]] = relay.matmul %[[IN]], %[[IN]]
// CHECK-NEXT: %[[A:[^ ,:]+]] = relay.add %[[M]], %[[ONE]]
// CHECK-NEXT: %[[R:[^ ,:]+]] = relay.relu %[[A]]
// CHECK-NEXT: func.return %[[R]]
// APART-LABEL: func.func @epilogue(
// APART-NEXT: relay.call @fused_matmul(
// APART-NEXT: relay.call @fused_add(
// APART-NEXT: relay.call @fused_relu(
// CHECK-LABEL: func.func @epilogue(
// CHECK-NEXT: relay.call @fused_matmul_add_relu(
// CHECK-NEXT: func.return
func.func @epilogue(%x: !relay.tensor<4x4xf32>) -> !relay.tensor<4x4xf32> {
  %one = relay.constant [1.0] : !relay.tensor<f32>
  %m = relay.matmul %x, %x : !relay.tensor<4x4xf32>
  %a = relay.add %m, %one : !relay.tensor<4x4xf32>
  %y = relay.relu %a : !relay.tensor<4x4xf32>
  func.return %y : !relay.tensor<4x4xf32>
}

// -----

// Both consumers are in one kernel, and read the same element.
// CHECK-LABEL: func.func @diamond(
// CHECK-NEXT: relay.call @fused_matmul_sigmoid_multiply(
// CHECK-NEXT: func.return
func.func @diamond(%x: !relay.tensor<4x4xf32>) -> !relay.tensor<4x4xf32> {
  %m = relay.matmul %x, %x : !relay.tensor<4x4xf32>
  %s = relay.sigmoid %m : !relay.tensor<4x4xf32>
  %y = relay.multiply %m, %s : !relay.tensor<4x4xf32>
  func.return %y : !relay.tensor<4x4xf32>
}

// -----

// CHECK-LABEL: func.func @two_consumers(
// CHECK-NEXT: relay.call @fused_exp(
// CHECK-NEXT: relay.call @fused_abs(
// CHECK-NEXT: relay.call @fused_log(
// CHECK-NEXT: func.return
func.func @two_consumers(%x: !relay.tensor<4x4xf32>) -> (!relay.tensor<4x4xf32>, !relay.tensor<4x4xf32>) {
  %e = relay.exp %x : !relay.tensor<4x4xf32>
  %a = relay.abs %e : !relay.tensor<4x4xf32>
  %b = relay.log %e : !relay.tensor<4x4xf32>
  func.return %a, %b : !relay.tensor<4x4xf32>, !relay.tensor<4x4xf32>
}

// -----

// CHECK-LABEL: func.func @anchor_is_also_returned(
// CHECK-NEXT: relay.call @fused_matmul(
// CHECK-NEXT: relay.call @fused_relu(
// CHECK-NEXT: func.return
func.func @anchor_is_also_returned(%x: !relay.tensor<4x4xf32>) -> (!relay.tensor<4x4xf32>, !relay.tensor<4x4xf32>) {
  %m = relay.matmul %x, %x : !relay.tensor<4x4xf32>
  %y = relay.relu %m : !relay.tensor<4x4xf32>
  func.return %m, %y : !relay.tensor<4x4xf32>, !relay.tensor<4x4xf32>
}

// -----

// CHECK-LABEL: func.func @one_anchor_a_kernel(
// CHECK-NEXT: relay.call @fused_matmul(
// CHECK-NEXT: relay.call @fused_reduce(
// CHECK-NEXT: func.return
func.func @one_anchor_a_kernel(%x: !relay.tensor<4x4xf32>) -> !relay.tensor<4x1xf32> {
  %m = relay.matmul %x, %x : !relay.tensor<4x4xf32>
  %y = relay.reduce %m kind "sum" axes [1] : !relay.tensor<4x1xf32>
  func.return %y : !relay.tensor<4x1xf32>
}

// -----

// CHECK-LABEL: func.func @reduction_absorbs_its_input(
// CHECK-NEXT: relay.call @fused_exp_reduce(
// CHECK-NEXT: func.return
func.func @reduction_absorbs_its_input(%x: !relay.tensor<4x4xf32>) -> !relay.tensor<4x1xf32> {
  %e = relay.exp %x : !relay.tensor<4x4xf32>
  %y = relay.reduce %e kind "sum" axes [1] : !relay.tensor<4x1xf32>
  func.return %y : !relay.tensor<4x1xf32>
}

// -----

// CHECK-LABEL: func.func @matmul_does_not(
// CHECK-NEXT: relay.call @fused_exp(
// CHECK-NEXT: relay.call @fused_matmul(
// CHECK-NEXT: func.return
func.func @matmul_does_not(%x: !relay.tensor<4x4xf32>) -> !relay.tensor<4x4xf32> {
  %e = relay.exp %x : !relay.tensor<4x4xf32>
  %y = relay.matmul %e, %x : !relay.tensor<4x4xf32>
  func.return %y : !relay.tensor<4x4xf32>
}

// -----

// CHECK-LABEL: func.func @broadcast_would_recompute(
// CHECK-NEXT: relay.call @fused_exp(
// CHECK-NEXT: relay.call @fused_add(
// CHECK-NEXT: func.return
func.func @broadcast_would_recompute(%x: !relay.tensor<4x4xf32>, %row: !relay.tensor<4xf32>) -> !relay.tensor<4x4xf32> {
  %e = relay.exp %row : !relay.tensor<4xf32>
  %y = relay.add %x, %e : !relay.tensor<4x4xf32>
  func.return %y : !relay.tensor<4x4xf32>
}

// -----

// CHECK-LABEL: func.func @opaque(
// CHECK-NEXT: relay.call @fused_exp(
// CHECK-NEXT: relay.call @fused_softmax(
// CHECK-NEXT: relay.call @fused_abs(
// CHECK-NEXT: func.return
func.func @opaque(%x: !relay.tensor<4x4xf32>) -> !relay.tensor<4x4xf32> {
  %e = relay.exp %x : !relay.tensor<4x4xf32>
  %s = relay.softmax %e axis 1 : !relay.tensor<4x4xf32>
  %y = relay.abs %s : !relay.tensor<4x4xf32>
  func.return %y : !relay.tensor<4x4xf32>
}

// -----

// CHECK-LABEL: func.func @reshape_stays_a_view(
// CHECK-NEXT: relay.call @fused_matmul(
// CHECK-NEXT: relay.reshape
// CHECK-NEXT: func.return
func.func @reshape_stays_a_view(%x: !relay.tensor<4x4xf32>) -> !relay.tensor<16xf32> {
  %m = relay.matmul %x, %x : !relay.tensor<4x4xf32>
  %y = relay.reshape %m : !relay.tensor<16xf32>
  func.return %y : !relay.tensor<16xf32>
}

// -----

// CHECK-LABEL: func.func @equal_kernels_are_shared(
// CHECK-NEXT: relay.call @fused_matmul(
// CHECK-NEXT: relay.call @fused_matmul(
// CHECK-NEXT: func.return
func.func @equal_kernels_are_shared(%x: !relay.tensor<4x4xf32>) -> !relay.tensor<4x4xf32> {
  %m = relay.matmul %x, %x : !relay.tensor<4x4xf32>
  %y = relay.matmul %m, %m : !relay.tensor<4x4xf32>
  func.return %y : !relay.tensor<4x4xf32>
}

// -----

// CHECK-LABEL: func.func @settings_tell_kernels_apart(
// CHECK-NEXT: relay.call @fused_softmax(
// CHECK-NEXT: relay.call @fused_softmax_1(
// CHECK-NEXT: func.return
func.func @settings_tell_kernels_apart(%x: !relay.tensor<4x4xf32>) -> !relay.tensor<4x4xf32> {
  %s = relay.softmax %x axis 0 : !relay.tensor<4x4xf32>
  %y = relay.softmax %s axis 1 : !relay.tensor<4x4xf32>
  func.return %y : !relay.tensor<4x4xf32>
}

// -----

// CHECK-LABEL: func.func @returned_input_is_copied(
// CHECK-NEXT: relay.call @fused_copy(
// CHECK-NEXT: func.return
func.func @returned_input_is_copied(%x: !relay.tensor<4x4xf32>) -> !relay.tensor<4x4xf32> {
  func.return %x : !relay.tensor<4x4xf32>
}
