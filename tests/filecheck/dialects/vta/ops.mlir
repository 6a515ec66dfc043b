// RUN: ROUNDTRIP

builtin.module attributes {stepwell.target = "vta -alu-mul-en=1 -acc-8bit-en=1"} {
// CHECK-LABEL: @transfers
func.func @transfers(%x: !tir.buffer<64x16xi8>, %y: !tir.buffer<64x16xi8>) {
  // CHECK: %inp = vta.sram "inp" copies 2 at 8 : !tir.buffer<60x16xi8>
  %inp = vta.sram "inp" copies 2 at 8 : !tir.buffer<60x16xi8>
  // CHECK: %acc = vta.sram "acc" {double_buffer} : !tir.buffer<16x16xi32>
  %acc = vta.sram "acc" {double_buffer} : !tir.buffer<16x16xi32>
  tir.for %i in 0 to 2 {
    // CHECK: vta.load %inp[0], %x[%i * 24] size [5, 8] stride 8 pads [1 - %i, %i, 1, 1]
    vta.load %inp[0], %x[%i * 24] size [5, 8] stride 8 pads [1 - %i, %i, 1, 1]
  }
  // CHECK: vta.load %acc[0], %x[3] size [1, 16] stride 0{{$}}
  vta.load %acc[0], %x[3] size [1, 16] stride 0
  // CHECK: vta.store %acc[4], %y[1] size [2, 6] stride 8
  vta.store %acc[4], %y[1] size [2, 6] stride 8
  // CHECK: vta.cpu_pointer %x : !tir.buffer<64x16xi8> to !tir.buffer<1024xi8>
  %p = vta.cpu_pointer %x : !tir.buffer<64x16xi8> to !tir.buffer<1024xi8>
  func.return
}

// CHECK-LABEL: @kernels
func.func @kernels() {
  %acc = vta.sram "acc" : !tir.buffer<8x16xi32>
  %bias = vta.sram "acc" : !tir.buffer<2x16xi32>
  %inp = vta.sram "inp" : !tir.buffer<4x16xi8>
  %wgt = vta.sram "wgt" : !tir.buffer<32x16x16xi8>
  // CHECK: vta.reset %acc[0] over 8 by [1]
  vta.reset %acc[0] over 8 by [1]
  // CHECK: vta.gemm %acc[0], %inp[0], %wgt[0] loop 4 by [0, 1, 1] uops 8 by [1, 0, 4]
  vta.gemm %acc[0], %inp[0], %wgt[0] loop 4 by [0, 1, 1] uops 8 by [1, 0, 4]
  // CHECK: vta.alu mul %acc[0], %bias[0] loop 2 by [4, 1] loop 4 by [1, 0]
  vta.alu mul %acc[0], %bias[0] loop 2 by [4, 1] loop 4 by [1, 0]
  // CHECK: vta.alu_imm shr -3, %acc[7] uops 8 by [-1]
  vta.alu_imm shr -3, %acc[7] uops 8 by [-1]
  // CHECK: vta.alu_imm max 0, %acc[1]{{$}}
  vta.alu_imm max 0, %acc[1]
  // CHECK:      vta.push compute -> store
  // CHECK-NEXT: vta.pop compute -> store
  // CHECK-NEXT: vta.sync
  vta.push compute -> store
  vta.pop compute -> store
  vta.sync
  func.return
}
}
