// RUN: stepwell-opt %s -p vta-insert-syncs | filecheck %s
// RUN: sed 's/to 4 {/to 4 parallel {/' %s | not stepwell-opt -p vta-insert-syncs 2>&1 | filecheck %s --check-prefix=PARALLEL

// PARALLEL: VTA has one queue of instructions, so the loop around this cannot be parallel
// CHECK-LABEL: @loaded_back
// CHECK:      vta.store %acc[0], %y[%i]
// CHECK-NEXT: }
// CHECK-NEXT: vta.load %inp[0], %x[0]
// CHECK-NEXT: vta.sync
// CHECK-NEXT: tir.view
// CHECK-NEXT: vta.load %inp[0], %part[0]
// CHECK-NEXT: vta.sync
// CHECK-NEXT: func.return
func.func @loaded_back(%x: !tir.buffer<64xi8>, %y: !tir.buffer<64xi8>) {
  %acc = vta.sram "acc" : !tir.buffer<16xi32>
  %inp = vta.sram "inp" : !tir.buffer<16xi8>
  tir.for %i in 0 to 4 {
    vta.store %acc[0], %y[%i] size [1, 1] stride 1
  }
  vta.load %inp[0], %x[0] size [1, 1] stride 1
  %part = tir.view %y at 16 : !tir.buffer<16xi8>
  vta.load %inp[0], %part[0] size [1, 1] stride 1
  func.return
}

// CHECK-LABEL: @read_by_the_cpu
// CHECK:      vta.store
// CHECK-NEXT: vta.sync
// CHECK-NEXT: tir.load
// CHECK-NOT:  vta.sync
func.func @read_by_the_cpu(%y: !tir.buffer<16xi8>) {
  %acc = vta.sram "acc" : !tir.buffer<16xi32>
  tir.for %i in 0 to 2 {
    vta.store %acc[0], %y[0] size [1, 1] stride 1
    %v = tir.load %y[0] : i8
  }
  func.return
}
