// RUN: stepwell-opt %s --print-debuginfo | stepwell-opt --print-debuginfo | filecheck %s
// RUN: stepwell-opt %s | filecheck %s --check-prefix=PLAIN

// PLAIN: @locations
// PLAIN-NOT: loc(

// CHECK-LABEL: func.func @locations(
// CHECK-NEXT: relay.exp {{.*}} loc("encoder/Exp_3")
// CHECK-NEXT: relay.abs {{.*}} loc(fused["first", "second"])
// CHECK-NEXT: relay.log {{.*}} loc("{{.*}}locations.mlir":14:3)
func.func @locations(%x: !relay.tensor<2xf32>) {
  %a = relay.exp %x : !relay.tensor<2xf32> loc("encoder/Exp_3")
  %b = relay.abs %a : !relay.tensor<2xf32> loc(fused["first", "second"])
  %c = relay.log %b : !relay.tensor<2xf32>
  func.return
}
