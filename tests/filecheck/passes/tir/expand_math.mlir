// RUN: stepwell-opt %s -p tir-expand-math | filecheck %s

// CHECK-LABEL: func.func @exp(
// CHECK-NOT: math.exp
// CHECK: tir.muladd {{.*}} : vector<8xf32>
// CHECK-NOT: math.{{exp|log|tanh|erf}}
// CHECK: func.return
func.func @exp(%x: vector<8xf32>) -> vector<8xf32> {
  %y = math.exp %x : vector<8xf32>
  func.return %y : vector<8xf32>
}

// CHECK-LABEL: func.func @log(
// CHECK-NOT: math.log
// CHECK: tir.muladd {{.*}} : f32
// CHECK-NOT: math.{{exp|log|tanh|erf}}
// CHECK: func.return
func.func @log(%x: f32) -> f32 {
  %y = math.log %x : f32
  func.return %y : f32
}

// CHECK-LABEL: func.func @tanh(
// CHECK-NOT: math.tanh
// CHECK: tir.muladd {{.*}} : vector<8xf32>
// CHECK-NOT: math.{{exp|log|tanh|erf}}
// CHECK: func.return
func.func @tanh(%x: vector<8xf32>) -> vector<8xf32> {
  %y = math.tanh %x : vector<8xf32>
  func.return %y : vector<8xf32>
}

// CHECK-LABEL: func.func @erf(
// CHECK-NOT: math.erf
// CHECK: tir.muladd {{.*}} : f32
// CHECK-NOT: math.{{exp|log|tanh|erf}}
// CHECK: func.return
func.func @erf(%x: f32) -> f32 {
  %y = math.erf %x : f32
  func.return %y : f32
}

// CHECK-LABEL: func.func @doubles_keep_libm(
// CHECK-NEXT: math.exp
func.func @doubles_keep_libm(%x: f64) -> f64 {
  %y = math.exp %x : f64
  func.return %y : f64
}

// NaN in either operand must win.
// CHECK-LABEL: func.func @maximum(
// CHECK-SAME: %[[A:[^ ,:]+]]: f32, %[[B:[^ ,:]+]]:
// CHECK-NEXT: %[[LESS:[^ ,:]+]] = tir.cmp lt %[[A]], %[[B]]
// CHECK-NEXT: %[[MAX:[^ ,:]+]] = tir.select %[[LESS]], %[[B]], %[[A]]
// CHECK-NEXT: %[[NAN:[^ ,:]+]] = tir.cmp ne %[[B]], %[[B]]
// CHECK-NEXT: %[[Y:[^ ,:]+]] = tir.select %[[NAN]], %[[B]], %[[MAX]]
// CHECK-NEXT: func.return %[[Y]]
func.func @maximum(%a: f32, %b: f32) -> f32 {
  %y = arith.maximumf %a, %b : f32
  func.return %y : f32
}

// A constant needs no test for NaN.
// CHECK-LABEL: func.func @minimum_with_a_constant(
// CHECK-SAME: %[[X:[^ ,:]+]]:
// CHECK-NEXT: %[[SIX:[^ ,:]+]] = arith.constant
// CHECK-NEXT: %[[LESS:[^ ,:]+]] = tir.cmp lt %[[SIX]], %[[X]]
// CHECK-NEXT: %[[Y:[^ ,:]+]] = tir.select %[[LESS]], %[[SIX]], %[[X]]
// CHECK-NEXT: func.return %[[Y]]
func.func @minimum_with_a_constant(%x: f32) -> f32 {
  %six = arith.constant 6.0 : f32
  %y = arith.minimumf %six, %x : f32
  func.return %y : f32
}
