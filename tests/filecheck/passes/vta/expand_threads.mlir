// RUN: stepwell-opt %s -p vta-expand-threads | filecheck %s
// RUN: stepwell-opt %s -p 'vta-expand-threads{most-copies=1}' | filecheck %s --check-prefix=OFF
// RUN: sed 's/<4x16/<700x16/' %s | not stepwell-opt -p vta-expand-threads 2>&1 | filecheck %s --check-prefix=LARGE

// OFF-NOT: {{copies|cthread}}
// LARGE: stage %shared cannot run on VTA: its 3 copies need 2100 elements of ACC, which has 2048
func.func @threads(%y: !tir.buffer<16xi8>) {
  // CHECK: %once = vta.sram "acc" :
  %once = vta.sram "acc" {double_buffer} : !tir.buffer<16xi32>
  vta.reset %once[0]
  vta.store %once[0], %y[0] size [1, 1] stride 1
  // CHECK: tir.for %t in 0 to 3 {
  tir.for %t in 0 to 3 thread "cthread" {
    // CHECK-NEXT: %shared = vta.sram "acc" copies 3
    %shared = vta.sram "acc" : !tir.buffer<4x16xi32>
    // CHECK-NEXT: %private = vta.sram "acc" :
    %private = vta.sram "acc" : !tir.buffer<16xi32>
    vta.alu add %shared[0], %private[0]
    vta.store %shared[0], %y[0] size [1, 1] stride 1
  }
  tir.for %i in 0 to 9 {
    // CHECK: %doubled = vta.sram "acc" copies 2 :
    %doubled = vta.sram "acc" {double_buffer} : !tir.buffer<16xi32>
    vta.reset %doubled[0]
    vta.store %doubled[0], %y[0] size [1, 1] stride 1
  }
  func.return
}
