// RUN: DIAGNOSE -p vta-recognize-alu | filecheck %s

// CHECK-LABEL: @in_place
// CHECK:      vta.alu add %acc[0], %bias[0] over 4 by [1, 0]
// CHECK-NEXT: vta.alu_imm shr 15, %acc[0] over 4 by [1]
// CHECK-NEXT: vta.alu_imm shr 5, %acc[0]
// CHECK-NEXT: vta.alu_imm add -20, %acc[0]
// CHECK-NEXT: vta.alu_imm shr -3, %acc[0]
// CHECK-NEXT: vta.alu_imm max 8, %acc[0]
// CHECK-NEXT: func.return
func.func @in_place() {
  %acc = vta.sram "acc" : !tir.buffer<4x16xi32>
  %bias = vta.sram "acc" : !tir.buffer<16xi32>
  tir.for %r in 0 to 4 {
    tir.for %v in 0 to 16 {
      %twenty = arith.constant 20 : i32
      %eight = arith.constant 8 : i32
      %a = tir.load %acc[%r, %v] : i32
      %b = tir.load %bias[%v] : i32
      %c = arith.addi %b, %a : i32
      %d = arith.shrsi %c, %twenty : i32
      %e = arith.subi %d, %twenty : i32
      %f = arith.muli %e, %eight : i32
      %g = arith.maxsi %eight, %f : i32
      tir.store %g, %acc[%r, %v]
    }
  }
  func.return
}

// CHECK-LABEL: @copy
// CHECK:      vta.reset %b[0] over 2 by [1]
// CHECK-NEXT: vta.alu add %b[0], %a[1] over 2 by [1, 1]
func.func @copy() {
  %a = vta.sram "acc" : !tir.buffer<48xi32>
  %b = vta.sram "acc" : !tir.buffer<32xi32>
  tir.for %i in 0 to 32 {
    %x = tir.load %a[%i + 16] : i32
    tir.store %x, %b[%i]
  }
  func.return
}

// -----

// CHECK: stage %b cannot run on VTA: the ALU can only take one value through a chain
func.func @subtraction() {
  %a = vta.sram "acc" : !tir.buffer<16xi32>
  %b = vta.sram "acc" : !tir.buffer<16xi32>
  tir.for %i in 0 to 16 {
    %x = tir.load %a[%i] : i32
    %y = tir.load %b[%i] : i32
    %z = arith.subi %y, %x : i32
    tir.store %z, %b[%i]
  }
  func.return
}

// -----

// CHECK: stage %b cannot run on VTA: its innermost loops must run over whole tiles of 1 x 16 values
func.func @across_lanes() {
  %a = vta.sram "acc" : !tir.buffer<16xi32>
  %b = vta.sram "acc" : !tir.buffer<16xi32>
  tir.for %i in 0 to 16 {
    %x = tir.load %a[0] : i32
    tir.store %x, %b[%i]
  }
  func.return
}

// -----

// CHECK: stage %a cannot run on VTA: it reads its own accumulators after it has changed them
func.func @overwritten_operand() {
  %a = vta.sram "acc" : !tir.buffer<16xi32>
  tir.for %i in 0 to 16 {
    %one = arith.constant 1 : i32
    %x = tir.load %a[%i] : i32
    %y = arith.shrsi %x, %one : i32
    %z = arith.maxsi %y, %x : i32
    tir.store %z, %a[%i]
  }
  func.return
}
