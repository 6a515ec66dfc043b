// RUN: stepwell-opt %s -p gpu-prefetch-tiles,tir-simplify | filecheck %s

// CHECK-LABEL: @one_step_ahead
// CHECK: %tile.next = tir.alloc "local" : !tir.buffer<2xf32>
// CHECK-NEXT: tir.for %[[I:\w+]] in 0 to 2 unroll
// CHECK-NEXT: %[[FIRST:\w+]] = tir.load %a[0, %[[I]] * 8 + %t]
// CHECK-NEXT: tir.store %[[FIRST]], %tile.next[%[[I]]]
// CHECK: tir.for %k in 0 to 4
// CHECK-NOT: %a[
// CHECK: %[[HELD:\w+]] = tir.load %tile.next[
// CHECK-NEXT: tir.store %[[HELD]], %tile[
// CHECK: tir.test %k < 3
// CHECK: tir.load %a[%k + 1,
// CHECK: tir.load %tile[15 - %t]
func.func @one_step_ahead(%a: !tir.buffer<4x16xf32>, %out: !tir.buffer<4x8xf32>) {
  tir.for %t in 0 to 8 thread "threadIdx.x" {
    tir.for %k in 0 to 4 {
      %tile = tir.alloc "shared" {double_buffer} : !tir.buffer<16xf32>
      tir.for %i in 0 to 2 {
        %x = tir.load %a[%k, %i * 8 + %t] : f32
        tir.store %x, %tile[%i * 8 + %t]
      }
      %y = tir.load %tile[15 - %t] : f32
      tir.store %y, %out[%k, %t]
    }
  }
  func.return
}

// CHECK-LABEL: @needs_the_last_step
// CHECK-NOT: tile.next
// CHECK-NOT: double_buffer
func.func @needs_the_last_step(%a: !tir.buffer<5x8xf32>) {
  tir.for %t in 0 to 8 thread "threadIdx.x" {
    tir.for %k in 0 to 4 {
      %tile = tir.alloc "shared" {double_buffer} : !tir.buffer<8xf32>
      %x = tir.load %a[%k, %t] : f32
      tir.store %x, %tile[%t]
      %y = tir.load %tile[7 - %t] : f32
      tir.store %y, %a[%k + 1, %t]
    }
  }
  func.return
}

// CHECK-LABEL: @both_are_stored_before_either_is_fetched
// CHECK: tir.for %k in 0 to 4
// CHECK-NOT: tir.test
// CHECK: tir.store {{.*}}, %left[
// CHECK-NOT: tir.test
// CHECK: tir.store {{.*}}, %right[
// CHECK: tir.load %b[%k + 1,
// CHECK: tir.load %a[%k + 1,
// CHECK: tir.load %left[
func.func @both_are_stored_before_either_is_fetched(
    %a: !tir.buffer<4x8xf32>, %b: !tir.buffer<4x8xf32>, %out: !tir.buffer<4x8xf32>) {
  tir.for %t in 0 to 8 thread "threadIdx.x" {
    tir.for %k in 0 to 4 {
      %left = tir.alloc "shared" {double_buffer} : !tir.buffer<8xf32>
      %x = tir.load %a[%k, %t] : f32
      tir.store %x, %left[%t]
      %right = tir.alloc "shared" {double_buffer} : !tir.buffer<8xf32>
      %y = tir.load %b[%k, %t] : f32
      tir.store %y, %right[%t]
      %l = tir.load %left[7 - %t] : f32
      %r = tir.load %right[7 - %t] : f32
      %sum = arith.addf %l, %r : f32
      tir.store %sum, %out[%k, %t]
    }
  }
  func.return
}
