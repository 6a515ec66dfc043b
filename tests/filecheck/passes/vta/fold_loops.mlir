// RUN: stepwell-opt %s -p vta-fold-loops | filecheck %s

func.func @kernels() {
  %acc = vta.sram "acc" : !tir.buffer<200x16xi32>
  %inp = vta.sram "inp" : !tir.buffer<200x16xi8>
  %wgt = vta.sram "wgt" : !tir.buffer<64x16x16xi8>
  // Levels that carry on from each other become one.
  // CHECK: vta.reset %acc[0] loop 200 by [1]{{$}}
  vta.reset %acc[0] over 10 by [1] over 20 by [10]
  // The reduction moves outside, away from the hazard.
  // CHECK-NEXT: vta.gemm %acc[0], %inp[0], %wgt[0] loop 4 by [0, 1, 1] loop 16 by [1, 0, 4]{{$}}
  vta.gemm %acc[0], %inp[0], %wgt[0] over 16 by [1, 0, 4] over 4 by [0, 1, 1]
  // The two longest are the hardware's, if what is left keeps the steps apart.
  // CHECK-NEXT: vta.gemm %acc[0], %inp[0], %wgt[0] loop 7 by [10, 12, 0] loop 10 by [1, 1, 0] uops 2 by [100, 0, 1]
  vta.gemm %acc[0], %inp[0], %wgt[0] over 2 by [100, 0, 1] over 7 by [10, 12, 0] over 10 by [1, 1, 0]
  // CHECK-NEXT: vta.gemm %acc[0], %inp[0], %wgt[0] loop 3 by [0, 1, 1] loop 10 by [1, 5, 0] uops 7 by [10, 12, 0]
  vta.gemm %acc[0], %inp[0], %wgt[0] over 3 by [0, 1, 1] over 7 by [10, 12, 0] over 10 by [1, 5, 0]
  // A hardware loop cannot count down.
  // CHECK-NEXT: vta.alu add %acc[0], %acc[9] uops 4 by [1, -1]
  vta.alu add %acc[0], %acc[9] over 4 by [1, -1]
  // Two outputs are too few for any order, so each term is an instruction.
  // CHECK-NEXT: vta.gemm %acc[0], %inp[0], %wgt[0] loop 2 by [1, 0, 4]
  // CHECK-NEXT: vta.gemm %acc[0], %inp[1], %wgt[1] loop 2 by [1, 0, 4]
  // CHECK-NEXT: func.return
  vta.gemm %acc[0], %inp[0], %wgt[0] over 2 by [1, 0, 4] over 2 by [0, 1, 1]
  func.return
}
