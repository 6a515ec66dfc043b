// RUN: stepwell-opt %s -p relay-generate-external | stepwell-opt | filecheck %s
// RUN: stepwell-opt %s -p relay-cse,relay-fold-constants,relay-fuse-ops | filecheck %s --check-prefix SEALED

// CHECK: stepwell.external_code = [{backend = "sums", symbol = "stepwell_sums_region"
// CHECK-SAME: "int32_t stepwell_sums_region(const float *in0, const float *in1, float *out0, void *workspace) {", "/* weights: ['in1'] */"
// CHECK: func.func private @region(
// CHECK-NOT: stepwell.backend
// CHECK-NEXT: te.extern (%x, %w)
// CHECK: %workspace = tir.alloc : !tir.buffer<32x{{u?}}i8>
// CHECK-NEXT: tir.call_extern "stepwell_sums_region"({{.*}}, %workspace) : i32
// CHECK: tir.check {{.*}} "node 'first': back end 'sums' failed"
// CHECK: tir.check {{.*}} "node 'second': back end 'sums' failed"
// CHECK: tir.check {{.*}} "node 'third': back end 'sums' failed"
// CHECK: tir.check {{.*}} "nodes 'first', 'second', 'third': back end 'sums' failed"

// SEALED-COUNT-3: relay.add
func.func private @region(%x: !relay.tensor<4xf32>, %w: !relay.tensor<4xf32>) -> !relay.tensor<4xf32> attributes {stepwell.backend = "sums"} {
  %a = relay.add %x, %w {stepwell.pattern = "add"} : !relay.tensor<4xf32> loc("first")
  %b = relay.add %x, %w {stepwell.pattern = "add"} : !relay.tensor<4xf32> loc("second")
  %y = relay.add %a, %b {stepwell.pattern = "add"} : !relay.tensor<4xf32> loc("third")
  func.return %y : !relay.tensor<4xf32>
}
func.func @main(%x: !relay.tensor<4xf32>) -> !relay.tensor<4xf32> {
  %w = relay.weight "w" : !relay.tensor<4xf32>
  %y = relay.call @region(%x, %w) : !relay.tensor<4xf32>
  func.return %y : !relay.tensor<4xf32>
}
