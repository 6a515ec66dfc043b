// RUN: DIAGNOSE -p vta-allocate-sram | filecheck %s

// CHECK: %a = vta.sram "acc" copies 2 at 0
// CHECK: %kept = vta.sram "acc" at 20
// CHECK: %inp = vta.sram "inp" at 0
// CHECK: %later = vta.sram "acc" at 0
func.func @places() {
  %a = vta.sram "acc" copies 2 : !tir.buffer<10x16xi32>
  %kept = vta.sram "acc" : !tir.buffer<16xi32>
  %inp = vta.sram "inp" : !tir.buffer<16xi8>
  vta.alu add %a[0], %kept[0]
  vta.sync
  %later = vta.sram "acc" : !tir.buffer<20x16xi32>
  vta.alu add %later[0], %kept[0]
  vta.sync
  func.return
}

// -----

// CHECK: stage %b cannot run on VTA: ACC has 2048 elements, too few for %a (2 x 1000), %b (49)
func.func @full() {
  %a = vta.sram "acc" copies 2 : !tir.buffer<1000x16xi32>
  %b = vta.sram "acc" : !tir.buffer<49x16xi32>
  func.return
}

// -----

// CHECK: stage %a cannot run on VTA: tir.call_extern runs on the CPU, which has no SRAM
func.func @passed_to_c() {
  %a = vta.sram "acc" : !tir.buffer<16xi32>
  tir.call_extern "f"(%a)
  func.return
}
