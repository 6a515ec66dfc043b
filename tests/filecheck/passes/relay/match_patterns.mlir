// The back ends are in tests/plugins/.
// RUN: stepwell-opt %s --split-input-file -p 'relay-match-patterns{backends=sums}' | filecheck %s

// CHECK: stepwell.backends = ["sums"]
// CHECK-SAME: "add+relu", "sums", "pattern add"
// CHECK: func.func private @sums_add({{.*}} attributes {stepwell.backend = "sums"}
// CHECK-NEXT: relay.add {{.*}} {stepwell.names = {a = 0 : i64, b = 1 : i64}}
// CHECK-NEXT: relay.relu {{.*}} {stepwell.pattern = "add"}
// CHECK-LABEL: @takes_the_tail
// CHECK-NEXT: %[[Y:.*]] = relay.call @sums_add(%a, %b)
// CHECK-NEXT: func.return %[[Y]]
func.func @takes_the_tail(%a: !relay.tensor<4xf32>, %b: !relay.tensor<4xf32>) -> !relay.tensor<4xf32> {
  %s = relay.add %a, %b : !relay.tensor<4xf32>
  %y = relay.relu %s : !relay.tensor<4xf32>
  func.return %y : !relay.tensor<4xf32>
}

// -----
// CHECK-LABEL: @sum_is_used_outside
// CHECK-NEXT: %[[S:.*]] = relay.call @sums_add(%a, %b)
// CHECK-NEXT: %[[Y:.*]] = relay.relu %[[S]]
// CHECK-NEXT: func.return %[[S]], %[[Y]]
func.func @sum_is_used_outside(%a: !relay.tensor<4xf32>, %b: !relay.tensor<4xf32>) -> (!relay.tensor<4xf32>, !relay.tensor<4xf32>) {
  %s = relay.add %a, %b : !relay.tensor<4xf32>
  %y = relay.relu %s : !relay.tensor<4xf32>
  func.return %s, %y : !relay.tensor<4xf32>, !relay.tensor<4xf32>
}

// -----
// The weight is found on either side, and the sum of weights is left to be lifted.
// CHECK: func.func private @sums_scale
// CHECK-NEXT: stepwell.names = {factor = 0 : i64, x = 1 : i64}
// CHECK-LABEL: @weights
// CHECK: %twice = relay.add %w, %w
// CHECK-NEXT: relay.call @sums_scale(%twice, %a)
func.func @weights(%a: !relay.tensor<4xf32>) -> !relay.tensor<4xf32> {
  %w = relay.weight "w" : !relay.tensor<4xf32>
  %twice = relay.add %w, %w : !relay.tensor<4xf32>
  %y = relay.multiply %twice, %a : !relay.tensor<4xf32>
  func.return %y : !relay.tensor<4xf32>
}

// -----
// CHECK-LABEL: @one_pattern_is_one_tensor
// CHECK-NEXT: %[[S:.*]] = relay.call @sums_square(%a)
// CHECK-NEXT: relay.multiply %[[S]], %b
func.func @one_pattern_is_one_tensor(%a: !relay.tensor<4xf32>, %b: !relay.tensor<4xf32>) -> !relay.tensor<4xf32> {
  %s = relay.multiply %a, %a : !relay.tensor<4xf32>
  %y = relay.multiply %s, %b : !relay.tensor<4xf32>
  func.return %y : !relay.tensor<4xf32>
}

// -----
// CHECK-LABEL: @refused
// CHECK-NEXT: relay.add %n, %n
// CHECK-NEXT: relay.add %a, %one
// CHECK-NEXT: relay.call @sums_root
func.func @refused(%n: !relay.tensor<(N)xf32>, %a: !relay.tensor<4xf32>, %one: !relay.tensor<1xf32>) -> (!relay.tensor<(N)xf32>, !relay.tensor<4xf32>) {
  %symbolic = relay.add %n, %n : !relay.tensor<(N)xf32>
  %broadcast = relay.add %a, %one : !relay.tensor<4xf32>
  %y = relay.sqrt %broadcast : !relay.tensor<4xf32>
  func.return %symbolic, %y : !relay.tensor<(N)xf32>, !relay.tensor<4xf32>
}
