// RUN: stepwell-opt %s -p vta-refresh-output | filecheck %s

// CHECK-LABEL: @loaded
// CHECK:      vta.load
// CHECK-NEXT: vta.alu_imm shr 0, %acc[2] over 6 by [1]
// CHECK-NEXT: vta.store
func.func @loaded(%x: !tir.buffer<64xi32>, %y: !tir.buffer<96xi8>) {
  %acc = vta.sram "acc" : !tir.buffer<8x16xi32>
  vta.load %acc[2], %x[0] size [2, 2] stride 2 pads [1, 0, 0, 0]
  vta.store %acc[2], %y[0] size [1, 6] stride 6
  func.return
}

// CHECK-LABEL: @reset
// CHECK:      vta.reset
// CHECK-NEXT: vta.alu_imm shr 0, %acc[0] over 4 by [2]
// CHECK-NEXT: vta.store
// CHECK-NEXT: vta.reset
// CHECK-NEXT: vta.alu_imm add 1
// CHECK-NEXT: vta.store
func.func @reset(%y: !tir.buffer<96xi8>) {
  %acc = vta.sram "acc" : !tir.buffer<8x16xi32>
  vta.reset %acc[0] over 4 by [2]
  vta.store %acc[0], %y[0] size [1, 1] stride 1
  vta.reset %acc[0]
  vta.alu_imm add 1, %acc[0]
  vta.store %acc[0], %y[0] size [1, 1] stride 1
  func.return
}

// CHECK-LABEL: @sum_of_no_terms
// CHECK:      vta.reset
// CHECK-NEXT: vta.alu_imm shr 0
func.func @sum_of_no_terms(%y: !tir.buffer<96xi8>) {
  %acc = vta.sram "acc" : !tir.buffer<16xi32>
  tir.for %i in 0 to 6 {
    vta.reset %acc[0]
    tir.for %k in 0 to %i {
      vta.alu_imm add 1, %acc[0]
    }
    vta.store %acc[0], %y[%i] size [1, 1] stride 1
  }
  func.return
}
