// RUN: ROUNDTRIP

func.func private @record(%signature: !tir.buffer<1xi32>) {
  func.return
}

func.func @f() {
  // CHECK: %slot = tir.static : !tir.buffer<1xi64>
  %slot = tir.static : !tir.buffer<1xi64>
  // CHECK: %f = tir.callback @record
  %f = tir.callback @record
  // CHECK: tir.call_extern "lookup"(%slot, %f) : !tir.buffer<8xi8>
  %p = tir.call_extern "lookup"(%slot, %f) : !tir.buffer<8xi8>
  func.return
}
