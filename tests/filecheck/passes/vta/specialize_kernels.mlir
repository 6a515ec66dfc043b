// RUN: stepwell-opt %s -p vta-specialize-kernels | filecheck %s

// CHECK:      %[[FULL:.*]] = tir.test min(8, 21 - %tile * 8) >= 8
// CHECK-NEXT: tir.if %[[FULL]] {
// CHECK-NEXT:   vta.reset %acc[0] over 8 by [2] over 2 by [1]
// CHECK-NEXT: } else {
// CHECK-NEXT:   vta.reset %acc[0] over 5 by [2] over 2 by [1]
// CHECK-NEXT: }
func.func @tail() {
  %acc = vta.sram "acc" : !tir.buffer<16x16xi32>
  tir.for %tile in 0 to 3 {
    vta.reset %acc[0] over min(8, 21 - %tile * 8) by [2] over 2 by [1]
  }
  func.return
}

// Two copies in 60 places are more than a signature can number.
// CHECK-LABEL: @places
// CHECK:      tir.test %i >= 30
// CHECK-COUNT-2: vta.reset %acc[%i]
// CHECK-NOT:  vta.reset
func.func @places() {
  %acc = vta.sram "acc" copies 2 : !tir.buffer<60x16xi32>
  tir.for %i in 0 to 60 {
    vta.reset %acc[%i]
  }
  func.return
}
