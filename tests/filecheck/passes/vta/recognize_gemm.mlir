// RUN: stepwell-opt %s -p vta-recognize-gemm | filecheck %s
// RUN: sed 's/%%k, %%o, %%i\]/%%k, %%i, %%o]/' %s | not stepwell-opt -p vta-recognize-gemm 2>&1 | filecheck %s --check-prefix=TRANSPOSED
// RUN: sed 's/arith.muli/arith.subi/' %s | not stepwell-opt -p vta-recognize-gemm 2>&1 | filecheck %s --check-prefix=OTHER

// CHECK:      vta.gemm %acc[0], %inp[1], %wgt[0] over 4 by [1, 0, 3] over 3 by [0, 2, 1]
// CHECK-NEXT: func.return
// TRANSPOSED: stage %acc cannot run on VTA: its loops do not include a whole product
// OTHER: stage %acc cannot run on VTA: the input and weight buffers can only be read by a sum
func.func @product() {
  %acc = vta.sram "acc" : !tir.buffer<4x16xi32>
  %inp = vta.sram "inp" : !tir.buffer<6x16xi8>
  %wgt = vta.sram "wgt" : !tir.buffer<4x3x16x16xi8>
  tir.for %c in 0 to 4 {
    %tile = tir.view %acc at %c * 64 : !tir.buffer<16xi32>
    tir.for %o in 0 to 16 {
      tir.for %k in 0 to 3 {
        tir.for %i in 0 to 16 {
          %a = tir.load %inp[%k * 2 + 1, %i] : i8
          %b = tir.load %wgt[%c, %k, %o, %i] : i8
          %wa = tir.cast %a : i8 to i32
          %wb = tir.cast %b : i8 to i32
          %p = arith.muli %wb, %wa : i32
          %old = tir.load %tile[%o] : i32
          %new = arith.addi %old, %p : i32
          tir.store %new, %tile[%o]
        }
      }
    }
  }
  func.return
}
