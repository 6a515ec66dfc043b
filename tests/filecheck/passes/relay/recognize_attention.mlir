// RUN: stepwell-opt %s -p 'stepwell-set-target{target="llvm -mtriple=x86_64-linux-gnu -mcpu=haswell"},relay-recognize-attention' | filecheck %s

// CHECK-LABEL: func.func @masked(
// CHECK-NEXT: %[[Q:[^ ,:]+]] = relay.transpose %q axes [0, 2, 1]
// CHECK-NEXT: %[[K:[^ ,:]+]] = relay.transpose %k axes [0, 2, 1]
// CHECK-NEXT: %[[S:[^ ,:]+]] = relay.batch_matmul %[[K]], %[[Q]] width 8 : !relay.tensor<2x7x5xf32>
// CHECK-NEXT: %[[M:[^ ,:]+]] = relay.transpose %mask axes [1, 0]
// CHECK-NEXT: %[[F:[^ ,:]+]] = relay.subtract %[[M]], %[[S]]
// CHECK-NEXT: relay.attend %[[F]], %v width 8 axes [1, 0, 2] :
// CHECK-NEXT: func.return
func.func @masked(%q: !relay.tensor<2x5x3xf32>, %k: !relay.tensor<2x3x7xf32>, %v: !relay.tensor<2x7x4xf32>, %mask: !relay.tensor<5x7xf32>) -> !relay.tensor<5x2x4xf32> {
  %s = relay.matmul %q, %k : !relay.tensor<2x5x7xf32>
  %masked = relay.subtract %mask, %s : !relay.tensor<2x5x7xf32>
  %w = relay.softmax %masked axis 2 : !relay.tensor<2x5x7xf32>
  %heads = relay.matmul %w, %v : !relay.tensor<2x5x4xf32>
  %y = relay.transpose %heads axes [1, 0, 2] : !relay.tensor<5x2x4xf32>
  func.return %y : !relay.tensor<5x2x4xf32>
}

// CHECK-LABEL: func.func @softmax_over_queries(
// CHECK: relay.softmax
func.func @softmax_over_queries(%q: !relay.tensor<2x5x3xf32>, %k: !relay.tensor<2x3x7xf32>, %v: !relay.tensor<2x7x4xf32>, %mask: !relay.tensor<5x7xf32>) -> !relay.tensor<5x2x4xf32> {
  %s = relay.matmul %q, %k : !relay.tensor<2x5x7xf32>
  %masked = relay.subtract %mask, %s : !relay.tensor<2x5x7xf32>
  %w = relay.softmax %masked axis 1 : !relay.tensor<2x5x7xf32>
  %heads = relay.matmul %w, %v : !relay.tensor<2x5x4xf32>
  %y = relay.transpose %heads axes [1, 0, 2] : !relay.tensor<5x2x4xf32>
  func.return %y : !relay.tensor<5x2x4xf32>
}

// CHECK-LABEL: func.func @log_softmax(
// CHECK: relay.softmax
func.func @log_softmax(%q: !relay.tensor<2x5x3xf32>, %k: !relay.tensor<2x3x7xf32>, %v: !relay.tensor<2x7x4xf32>, %mask: !relay.tensor<5x7xf32>) -> !relay.tensor<5x2x4xf32> {
  %s = relay.matmul %q, %k : !relay.tensor<2x5x7xf32>
  %masked = relay.subtract %mask, %s : !relay.tensor<2x5x7xf32>
  %w = relay.softmax %masked axis 2 log : !relay.tensor<2x5x7xf32>
  %heads = relay.matmul %w, %v : !relay.tensor<2x5x4xf32>
  %y = relay.transpose %heads axes [1, 0, 2] : !relay.tensor<5x2x4xf32>
  func.return %y : !relay.tensor<5x2x4xf32>
}

// CHECK-LABEL: func.func @scores_used_again(
// CHECK: relay.softmax
func.func @scores_used_again(%q: !relay.tensor<2x5x3xf32>, %k: !relay.tensor<2x3x7xf32>, %v: !relay.tensor<2x7x4xf32>, %mask: !relay.tensor<5x7xf32>) -> !relay.tensor<5x2x4xf32> {
  %s = relay.matmul %q, %k : !relay.tensor<2x5x7xf32>
  %masked = relay.subtract %mask, %s : !relay.tensor<2x5x7xf32>
  %w = relay.softmax %masked axis 2 : !relay.tensor<2x5x7xf32>
  %p = relay.add %w, %s : !relay.tensor<2x5x7xf32>
  %heads = relay.matmul %p, %v : !relay.tensor<2x5x4xf32>
  %y = relay.transpose %heads axes [1, 0, 2] : !relay.tensor<5x2x4xf32>
  func.return %y : !relay.tensor<5x2x4xf32>
}
