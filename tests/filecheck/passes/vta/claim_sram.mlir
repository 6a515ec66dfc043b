// RUN: DIAGNOSE -p vta-claim-sram | filecheck %s

// CHECK-LABEL: @scopes
// CHECK-NEXT: %a = vta.sram "inp" {double_buffer} : !tir.buffer<4x16xi8>
// CHECK-NEXT: %b = vta.sram "wgt"
// CHECK-NEXT: %c = vta.sram "acc"
// CHECK-NEXT: %d = tir.alloc "local"
func.func @scopes() {
  %a = tir.alloc "local.inp_buffer" {double_buffer} : !tir.buffer<4x16xi8>
  %b = tir.alloc "local.wgt_buffer" : !tir.buffer<16x16xi8>
  %c = tir.alloc "local.acc_buffer" : !tir.buffer<16xi32>
  %d = tir.alloc "local" : !tir.buffer<16xi32>
  func.return
}

// -----

// CHECK: stage %big cannot run on VTA: it needs 4096 elements of ACC, which has 2048; use compute_at
func.func @too_large() {
  %big = tir.alloc "local.acc_buffer" : !tir.buffer<4096x16xi32>
  func.return
}

// -----

// CHECK: stage %open cannot run on VTA: its size depends on n
func.func @symbolic() {
  %open = tir.alloc "local.acc_buffer" : !tir.buffer<(n)x16xi32>
  func.return
}

// -----

// CHECK: stage %wide cannot run on VTA: INP holds int8, not int32
func.func @wrong_type() {
  %wide = tir.alloc "local.inp_buffer" : !tir.buffer<16xi32>
  func.return
}
