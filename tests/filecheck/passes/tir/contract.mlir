// RUN: stepwell-opt %s -p tir-contract | filecheck %s

// CHECK-LABEL: func.func @product_first(
// CHECK-SAME: %[[A:[^ ,:]+]]: f32, %[[B:[^ ,:]+]]: f32, %[[C:[^ ,:]+]]: f32
// CHECK-NEXT: %[[Y:[^ ,:]+]] = tir.muladd %[[A]], %[[B]], %[[C]]
// CHECK-NEXT: func.return %[[Y]]
func.func @product_first(%a: f32, %b: f32, %c: f32) -> f32 {
  %p = arith.mulf %a, %b : f32
  %y = arith.addf %p, %c : f32
  func.return %y : f32
}

// CHECK-LABEL: func.func @product_second(
// CHECK-SAME: %[[A:[^ ,:]+]]: vector<8xf32>, %[[B:[^ ,:]+]]: vector<8xf32>, %[[C:[^ ,:]+]]: vector<8xf32>
// CHECK-NEXT: tir.muladd %[[A]], %[[B]], %[[C]]
func.func @product_second(%a: vector<8xf32>, %b: vector<8xf32>, %c: vector<8xf32>) -> vector<8xf32> {
  %p = arith.mulf %a, %b : vector<8xf32>
  %y = arith.addf %c, %p : vector<8xf32>
  func.return %y : vector<8xf32>
}

// CHECK-LABEL: func.func @product_has_another_user(
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: arith.addf
func.func @product_has_another_user(%a: f32, %b: f32, %c: f32) -> (f32, f32) {
  %p = arith.mulf %a, %b : f32
  %y = arith.addf %p, %c : f32
  func.return %y, %p : f32, f32
}

// CHECK-LABEL: func.func @integers(
// CHECK-NEXT: arith.muli
// CHECK-NEXT: arith.addi
func.func @integers(%a: i32, %b: i32, %c: i32) -> i32 {
  %p = arith.muli %a, %b : i32
  %y = arith.addi %p, %c : i32
  func.return %y : i32
}
