// RUN: ROUNDTRIP

func.func private @step(%a: !tir.buffer<(N)xf32>) {
  func.return
}

func.func @main(%flag: !tir.buffer<i1>, %ok: i1, %n: index, %x: !tir.buffer<4xf32>) {
  // CHECK: %slots = tir.alloc "slots" : !tir.buffer<4xi64>
  // CHECK-NEXT: tir.while %flag {
  // CHECK-NEXT: tir.check %ok "too long" stop
  // CHECK-NEXT: tir.size "K" = %n + 4
  // CHECK-NEXT: %b = tir.reserve %slots[2] for [K] : !tir.buffer<(K)xf32>
  // CHECK-NEXT: tir.copy 16 bytes from %x to %b
  // CHECK-NEXT: tir.call @step(%b) where [N = %n + 4]
  %slots = tir.alloc "slots" : !tir.buffer<4xi64>
  tir.while %flag {
    tir.check %ok "too long" stop
    tir.size "K" = %n + 4
    %b = tir.reserve %slots[2] for [K] : !tir.buffer<(K)xf32>
    tir.copy 16 bytes from %x to %b
    tir.call @step(%b) where [N = %n + 4]
  }
  func.return
}
