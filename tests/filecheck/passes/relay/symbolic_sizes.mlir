// RUN: stepwell-opt %s -p 'stepwell-set-target{target="llvm -mcpu=haswell"},relay-fold-constants,relay-cse,relay-fold-pads,relay-recognize-attention,relay-pack-layouts,relay-dce' | filecheck %s

// CHECK-LABEL: @requirement_stays
// CHECK-NEXT: relay.require N >= 1 "empty"
// CHECK-NEXT: func.return
func.func @requirement_stays(%x: !relay.tensor<(N)xf32>) {
  relay.require N > 0 "empty"
  %unused = relay.slice %x starts [N - 1] steps [1] : !relay.tensor<1xf32>
  func.return
}

// CHECK-LABEL: @symbolic_start_is_not_folded
// CHECK: relay.slice %{{.*}} starts [N mod 2]
func.func @symbolic_start_is_not_folded(%x: !relay.tensor<(N)xf32>) -> !relay.tensor<1xf32> {
  %c = relay.constant [1.0, 2.0] : !relay.tensor<2xf32>
  %y = relay.slice %c starts [N mod 2] steps [1] : !relay.tensor<1xf32>
  func.return %y : !relay.tensor<1xf32>
}

// CHECK-LABEL: @symbolic_pad_is_not_folded
// CHECK: relay.pad
// CHECK: relay.avg_pool {{.*}} pads [0, 0]
func.func @symbolic_pad_is_not_folded(%x: !relay.tensor<(N)x1x4xf32>) -> !relay.tensor<(N)x1x(N + 3)xf32> {
  %zero = relay.constant [0.0] : !relay.tensor<f32>
  %p = relay.pad %x, %zero before [0, 0, N] after [0, 0, 0] mode "constant" : !relay.tensor<(N)x1x(N + 4)xf32>
  %y = relay.avg_pool %p kernel [2] strides [1] dilations [1] pads [0, 0] : !relay.tensor<(N)x1x(N + 3)xf32>
  func.return %y : !relay.tensor<(N)x1x(N + 3)xf32>
}

// CHECK-LABEL: @attention_takes_the_widest_panels
// CHECK: relay.batch_matmul {{.*}} width 16 : !relay.tensor<(B)x(K)x(Q)xf32>
// CHECK: relay.attend {{.*}} width 16
func.func @attention_takes_the_widest_panels(%q: !relay.tensor<(B)x(Q)x8xf32>, %k: !relay.tensor<(B)x8x(K)xf32>, %v: !relay.tensor<(B)x(K)x8xf32>) -> !relay.tensor<(B)x(Q)x8xf32> {
  %s = relay.matmul %q, %k : !relay.tensor<(B)x(Q)x(K)xf32>
  %w = relay.softmax %s axis 2 : !relay.tensor<(B)x(Q)x(K)xf32>
  %y = relay.matmul %w, %v : !relay.tensor<(B)x(Q)x8xf32>
  func.return %y : !relay.tensor<(B)x(Q)x8xf32>
}
