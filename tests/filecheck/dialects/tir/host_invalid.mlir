// RUN: DIAGNOSE | filecheck %s

// CHECK: needs a buffer of one i1, not !tir.buffer<4xf32>
func.func @f(%x: !tir.buffer<4xf32>) {
  tir.while %x {}
  func.return
}

// -----

// CHECK: needs a place in a flat buffer of i64
func.func @f(%x: !tir.buffer<4xf32>) {
  %b = tir.reserve %x[0] for [N] : !tir.buffer<(N)xf32>
  func.return
}

// -----

// CHECK: @f takes (!tir.buffer<4xf32>)
func.func @f(%x: !tir.buffer<4xf32>) {
  tir.call @f(%x, %x) where []
  func.return
}

// -----

// CHECK: tir.size: an index cannot be made of a value of type f32
func.func @f(%n: f32) {
  tir.size "K" = %n
  func.return
}

// -----

// CHECK: tir.copy: only a vector has a lane
func.func @f(%x: !tir.buffer<4xf32>) {
  tir.copy lane bytes from %x to %x
  func.return
}
