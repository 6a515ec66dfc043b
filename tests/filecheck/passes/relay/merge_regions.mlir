// RUN: stepwell-opt %s --split-input-file -p 'relay-match-patterns{backends=sums,signs},relay-merge-regions' | filecheck %s

// What reads the first match moves after the region, and what the last reads moves before it.
// CHECK-LABEL: @interleaved
// CHECK-NEXT: %late = relay.exp %b
// CHECK-NEXT: %[[S:.*]], %[[Y:.*]] = relay.call @sums_root_add(%a, %late)
// CHECK-NEXT: %early = relay.tanh %[[S]]
// CHECK-NEXT: func.return %early, %[[Y]]
func.func @interleaved(%a: !relay.tensor<4xf32>, %b: !relay.tensor<4xf32>) -> (!relay.tensor<4xf32>, !relay.tensor<4xf32>) {
  %s = relay.sqrt %a : !relay.tensor<4xf32>
  %early = relay.tanh %s : !relay.tensor<4xf32>
  %late = relay.exp %b : !relay.tensor<4xf32>
  %y = relay.add %s, %late : !relay.tensor<4xf32>
  func.return %early, %y : !relay.tensor<4xf32>, !relay.tensor<4xf32>
}

// -----
// CHECK-LABEL: @diamond_through_the_cpu
// CHECK-NEXT: relay.call @sums_root(
// CHECK-NEXT: relay.tanh
// CHECK-NEXT: relay.call @sums_add(
func.func @diamond_through_the_cpu(%a: !relay.tensor<4xf32>) -> !relay.tensor<4xf32> {
  %s = relay.sqrt %a : !relay.tensor<4xf32>
  %t = relay.tanh %s : !relay.tensor<4xf32>
  %y = relay.add %s, %t : !relay.tensor<4xf32>
  func.return %y : !relay.tensor<4xf32>
}

// -----
// No path of ops leads from %p to %y but the direct one. Once %u and %v are a region, one does.
// CHECK-LABEL: @cycle_through_two_regions
// CHECK-NEXT: relay.call @sums_root(
// CHECK-NEXT: relay.tanh
// CHECK-NEXT: relay.call @sums_square_add(
// CHECK-NEXT: relay.call @signs_sign(
// CHECK-NEXT: relay.call @sums_add{{(_1)?}}(
func.func @cycle_through_two_regions(%a: !relay.tensor<4xf32>, %b: !relay.tensor<4xf32>) -> (!relay.tensor<4xf32>, !relay.tensor<4xf32>) {
  %p = relay.sqrt %a : !relay.tensor<4xf32>
  %q = relay.tanh %p : !relay.tensor<4xf32>
  %u = relay.multiply %b, %b : !relay.tensor<4xf32>
  %v = relay.add %u, %q : !relay.tensor<4xf32>
  %n = relay.negative %u : !relay.tensor<4xf32>
  %y = relay.add %p, %n : !relay.tensor<4xf32>
  func.return %v, %y : !relay.tensor<4xf32>, !relay.tensor<4xf32>
}
