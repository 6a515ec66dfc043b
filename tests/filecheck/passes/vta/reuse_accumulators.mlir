// RUN: stepwell-opt %s -p vta-reuse-accumulators | filecheck %s
// RUN: stepwell-opt %s -p vta-reuse-accumulators --print-debuginfo | stepwell-opt | filecheck %s

// CHECK-LABEL: @last_use
// CHECK:      %[[B:.*]] = vta.sram
// CHECK-NOT:  vta.sram
// CHECK:      tir.load %[[B]][%i]
// CHECK:      tir.store %{{.*}}, %[[B]][%i]
func.func @last_use() {
  %a = vta.sram "acc" : !tir.buffer<16xi32>
  %b = vta.sram "acc" : !tir.buffer<16xi32>
  tir.for %i in 0 to 16 {
    %one = arith.constant 1 : i32
    %x = tir.load %a[%i] : i32
    %y = arith.addi %one, %x : i32
    tir.store %y, %b[%i]
  }
  func.return
}

// CHECK-LABEL: @read_again
// CHECK-COUNT-2: vta.sram
func.func @read_again(%out: !tir.buffer<16xi8>) {
  %a = vta.sram "acc" : !tir.buffer<16xi32>
  %b = vta.sram "acc" : !tir.buffer<16xi32>
  tir.for %i in 0 to 16 {
    %x = tir.load %a[%i] : i32
    tir.store %x, %b[%i]
  }
  vta.store %a[0], %out[0] size [1, 1] stride 1
  func.return
}

// CHECK-LABEL: @read_by_each_iteration
// CHECK-COUNT-2: vta.sram
func.func @read_by_each_iteration() {
  %a = vta.sram "acc" : !tir.buffer<16xi32>
  tir.for %tile in 0 to 2 {
    %b = vta.sram "acc" : !tir.buffer<16xi32>
    tir.for %i in 0 to 16 {
      %x = tir.load %a[%i] : i32
      tir.store %x, %b[%i]
    }
  }
  func.return
}

// CHECK-LABEL: @other_position
// CHECK-COUNT-2: vta.sram
func.func @other_position() {
  %a = vta.sram "acc" : !tir.buffer<2x16xi32>
  %b = vta.sram "acc" : !tir.buffer<2x16xi32>
  tir.for %r in 0 to 2 {
    tir.for %i in 0 to 16 {
      %x = tir.load %a[1 - %r, %i] : i32
      tir.store %x, %b[%r, %i]
    }
  }
  func.return
}

// CHECK-LABEL: @written_before
// CHECK:      vta.sram
// CHECK-NOT:  vta.sram
func.func @written_before(%in: !tir.buffer<16xi32>) {
  %a = vta.sram "acc" : !tir.buffer<16xi32>
  %b = vta.sram "acc" : !tir.buffer<16xi32>
  tir.for %i in 0 to 16 {
    %x = tir.load %in[%i] : i32
    tir.store %x, %a[%i]
  }
  tir.for %i in 0 to 16 {
    %x = tir.load %a[%i] : i32
    tir.store %x, %b[%i]
  }
  func.return
}
