// RUN: stepwell-opt %s -p vta-insert-tokens | filecheck %s --check-prefixes=CHECK,AHEAD
// RUN: sed 's/"inp" copies 2/"inp"/' %s | stepwell-opt -p vta-insert-tokens | filecheck %s --check-prefixes=CHECK,WAITS

// With two copies of the input, loading may be one step ahead. Storing happens once.
// CHECK-LABEL: @steps
// AHEAD:      vta.push compute -> load
// WAITS-NOT:  vta.push
// CHECK:      vta.load %wgt
// CHECK:      vta.load %inp
// CHECK-NEXT: vta.push load -> compute
// CHECK-NEXT: vta.pop load -> compute
// CHECK-NEXT: vta.gemm
// CHECK-NEXT: vta.push compute -> load
// CHECK-NEXT: vta.pop compute -> load
// CHECK-NEXT: }
// CHECK-NEXT: vta.push compute -> store
// CHECK-NEXT: vta.pop compute -> store
// CHECK-NEXT: vta.store
// AHEAD-NEXT: vta.pop compute -> load
// CHECK-NEXT: vta.sync
func.func @steps(%x: !tir.buffer<256xi8>, %y: !tir.buffer<16xi8>) {
  %acc = vta.sram "acc" : !tir.buffer<16xi32>
  %wgt = vta.sram "wgt" : !tir.buffer<256xi8>
  vta.load %wgt[0], %x[0] size [1, 1] stride 1
  tir.for %k in 0 to 4 {
    %inp = vta.sram "inp" copies 2 : !tir.buffer<16xi8>
    vta.load %inp[0], %x[%k] size [1, 1] stride 1
    vta.gemm %acc[0], %inp[0], %wgt[0]
  }
  vta.store %acc[0], %y[0] size [1, 1] stride 1
  vta.sync
  func.return
}

// A tile that is never stored would use up a copy with no answer, so compute may not be ahead.
// CHECK-LABEL: @not_always_read
// CHECK-NOT:  vta.push
// CHECK:      tir.for
// CHECK:      vta.store
// CHECK-NEXT: vta.push store -> compute
func.func @not_always_read(%y: !tir.buffer<16xi8>) {
  tir.for %i in 0 to 4 {
    %acc = vta.sram "acc" copies 2 : !tir.buffer<16xi32>
    tir.for %j in 0 to %i mod 2 {
      vta.reset %acc[0]
      vta.store %acc[0], %y[0] size [1, 1] stride 1
    }
  }
  vta.sync
  func.return
}
