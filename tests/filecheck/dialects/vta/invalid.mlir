// RUN: DIAGNOSE | filecheck %s

// CHECK: the SRAMs are inp, wgt and acc, not "out"
func.func @f(%x: !tir.buffer<4096xi8>) {
  %b = vta.sram "out" : !tir.buffer<16xi8>
  func.return
}

// -----

// CHECK: ACC holds int32, not float32
func.func @f(%x: !tir.buffer<4096xi8>) {
  %b = vta.sram "acc" : !tir.buffer<16xf32>
  func.return
}

// -----

// CHECK: WGT holds whole tiles of 256 values, and this has 16 values
func.func @f(%x: !tir.buffer<4096xi8>) {
  %b = vta.sram "wgt" : !tir.buffer<16xi8>
  func.return
}

// -----

// CHECK: needs elements 49 to 2049 of INP, which has 2048
func.func @f(%x: !tir.buffer<4096xi8>) {
  %b = vta.sram "inp" copies 2 at 49 : !tir.buffer<1000x16xi8>
  func.return
}

// -----

// CHECK: %x must come from vta.sram
func.func @f(%x: !tir.buffer<4096xi8>) {
  vta.load %x[0], %x[0] size [1, 1] stride 1
  func.return
}

// -----

// CHECK: padding must be from 0 to 15, but reaches 16
func.func @f(%x: !tir.buffer<4096xi8>) {
  %inp = vta.sram "inp" : !tir.buffer<64x16xi8>
  tir.for %i in 0 to 5 {
    vta.load %inp[0], %x[0] size [1, 1] stride 1 pads [0, 0, %i * 4, 0]
  }
  func.return
}

// -----

// CHECK: the length of a row must be from 1 to 65535, but reaches 0
func.func @f(%x: !tir.buffer<4096xi8>) {
  %inp = vta.sram "inp" : !tir.buffer<64x16xi8>
  vta.load %inp[0], %x[0] size [1, 0] stride 1
  func.return
}

// -----

// CHECK: the stride must be from 0 to 65535, but reaches 65536
func.func @f(%x: !tir.buffer<4096xi8>) {
  %inp = vta.sram "inp" : !tir.buffer<64x16xi8>
  vta.load %inp[0], %x[0] size [2, 1] stride 65536
  func.return
}

// -----

// CHECK: an index of %inp must be from 0 to 63, but reaches 64
func.func @f(%x: !tir.buffer<4096xi8>) {
  %inp = vta.sram "inp" : !tir.buffer<64x16xi8>
  vta.load %inp[1], %x[0] size [6, 8] stride 8 pads [1, 1, 0, 0]
  func.return
}

// -----

// CHECK: the hardware cannot pad weights
func.func @f(%x: !tir.buffer<4096xi8>) {
  %wgt = vta.sram "wgt" : !tir.buffer<4x16x16xi8>
  vta.load %wgt[0], %x[0] size [1, 1] stride 1 pads [0, 0, 1, 0]
  func.return
}

// -----

// CHECK: the hardware cannot load int8 into the accumulator
func.func @f(%x: !tir.buffer<4096xi8>) {
  %acc = vta.sram "acc" : !tir.buffer<64x16xi32>
  vta.load %acc[0], %x[0] size [1, 1] stride 1
  func.return
}

// -----

// CHECK: only accumulators can be stored
func.func @f(%x: !tir.buffer<4096xi8>) {
  %inp = vta.sram "inp" : !tir.buffer<64x16xi8>
  vta.store %inp[0], %x[0] size [1, 1] stride 1
  func.return
}

// -----

// CHECK: a store cannot pad
func.func @f(%x: !tir.buffer<4096xi8>) {
  %acc = vta.sram "acc" : !tir.buffer<64x16xi32>
  vta.store %acc[0], %x[0] size [1, 1] stride 1 pads [1, 0, 0, 0]
  func.return
}

// -----

// CHECK: OUT is int8 in DRAM, not int32
func.func @f(%x: !tir.buffer<4096xi8>) {
  %acc = vta.sram "acc" : !tir.buffer<64x16xi32>
  %y = tir.alloc : !tir.buffer<16xi32>
  vta.store %acc[0], %y[0] size [1, 1] stride 1
  func.return
}

// -----

// CHECK: %inp must be in ACC
func.func @f(%x: !tir.buffer<4096xi8>) {
  %inp = vta.sram "inp" : !tir.buffer<64x16xi8>
  vta.reset %inp[0]
  func.return
}

// -----

// CHECK: an index of %acc must be from 0 to 63, but reaches -1
func.func @f(%x: !tir.buffer<4096xi8>) {
  %acc = vta.sram "acc" : !tir.buffer<64x16xi32>
  vta.reset %acc[2] over 4 by [-1]
  func.return
}

// -----

// CHECK: vta.gemm: a step writes the same accumulator as one of the two before it
func.func @f(%x: !tir.buffer<4096xi8>) {
  %acc = vta.sram "acc" : !tir.buffer<64x16xi32>
  %inp = vta.sram "inp" : !tir.buffer<64x16xi8>
  %wgt = vta.sram "wgt" : !tir.buffer<4x16x16xi8>
  vta.gemm %acc[0], %inp[0], %wgt[0] loop 4 by [0, 1, 1] uops 2 by [1, 0, 0]
  func.return
}

// -----

// CHECK: vta.alu_imm: a step writes the same accumulator
func.func @f(%x: !tir.buffer<4096xi8>) {
  %acc = vta.sram "acc" : !tir.buffer<64x16xi32>
  vta.alu_imm add 1, %acc[0] loop 2 by [30] loop 31 by [1]
  func.return
}

// -----

// CHECK: can have at most 2 loops
func.func @f(%x: !tir.buffer<4096xi8>) {
  %acc = vta.sram "acc" : !tir.buffer<64x16xi32>
  vta.reset %acc[0] loop 2 by [4] loop 2 by [2] loop 2 by [1]
  func.return
}

// -----

// CHECK: a loop can run at most 16383 times
func.func @f(%x: !tir.buffer<4096xi8>) {
  %acc = vta.sram "acc" : !tir.buffer<64x16xi32>
  vta.reset %acc[0] loop 16384 by [0] loop 4 by [1]
  func.return
}

// -----

// CHECK: the stride of a loop must be from 0 to 2047, but reaches -1
func.func @f(%x: !tir.buffer<4096xi8>) {
  %acc = vta.sram "acc" : !tir.buffer<64x16xi32>
  vta.reset %acc[3] loop 4 by [-1]
  func.return
}

// -----

// CHECK: lists 8256 micro-ops, and the SRAM holds 8192
func.func @f(%x: !tir.buffer<4096xi8>) {
  %acc = vta.sram "acc" : !tir.buffer<64x16xi32>
  vta.reset %acc[0] uops 129 by [0] uops 64 by [1]
  func.return
}

// -----

// CHECK: expected only `over`, or `loop` and then `uops`
func.func @f(%x: !tir.buffer<4096xi8>) {
  %acc = vta.sram "acc" : !tir.buffer<64x16xi32>
  vta.reset %acc[0] uops 2 by [4] loop 4 by [1]
  func.return
}

// -----

// CHECK: the ALU has only min, max, add, shr, mul
func.func @f(%x: !tir.buffer<4096xi8>) {
  %acc = vta.sram "acc" : !tir.buffer<64x16xi32>
  vta.alu sub %acc[0], %acc[1]
  func.return
}

// -----

// CHECK: the hardware's ALU cannot multiply
func.func @f(%x: !tir.buffer<4096xi8>) {
  %acc = vta.sram "acc" : !tir.buffer<64x16xi32>
  vta.alu mul %acc[0], %acc[1]
  func.return
}

// -----

// CHECK: the number must be from -16 to 15, but reaches 16
func.func @f(%x: !tir.buffer<4096xi8>) {
  %acc = vta.sram "acc" : !tir.buffer<64x16xi32>
  vta.alu_imm shr 16, %acc[0]
  func.return
}

// -----

// CHECK: the number must be from -32768 to 32767, but reaches 32768
func.func @f(%x: !tir.buffer<4096xi8>) {
  %acc = vta.sram "acc" : !tir.buffer<64x16xi32>
  vta.alu_imm add 32768, %acc[0]
  func.return
}

// -----

// CHECK: vta.push: tokens pass only between load and compute
func.func @f(%x: !tir.buffer<4096xi8>) {
  vta.push load -> store
  func.return
}

// -----

// CHECK: vta.pop: tokens pass only between load and compute
func.func @f(%x: !tir.buffer<4096xi8>) {
  vta.pop compute -> compute
  func.return
}

// -----

// CHECK: a handle must be a function's argument
func.func @f(%x: !tir.buffer<4096xi8>) {
  %b = tir.alloc : !tir.buffer<4xi8>
  %p = vta.cpu_pointer %b : !tir.buffer<4xi8> to !tir.buffer<4xi8>
  func.return
}

// -----

// CHECK: vta.sync: {{.*}}operand
func.func @f(%x: !tir.buffer<4096xi8>) {
  "vta.sync"(%x) : (!tir.buffer<4096xi8>) -> ()
  func.return
}
