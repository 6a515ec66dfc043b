// RUN: DIAGNOSE -p gpu-expand-vthreads | filecheck %s

// The tile is filled once, and each virtual thread has its own sum.
// CHECK-LABEL: @interleaved
// CHECK-NEXT: tir.for %t in 0 to 8 thread "threadIdx.x"
// CHECK-NEXT: %sum = tir.alloc "local" : !tir.buffer<2x1xf32>
// CHECK-NEXT: tir.for %k in 0 to 4 {
// CHECK-NEXT: %tile = tir.alloc "shared" : !tir.buffer<16xf32>
// CHECK-NEXT: tir.store %x, %tile[%t]
// CHECK-NEXT: tir.for %[[V:\w+]] in 0 to 2 unroll
// CHECK-NEXT: tir.load %tile[%[[V]] * 8 + %t]
// CHECK-NEXT: tir.store %y, %sum[%[[V]], 0]
// CHECK-NOT: vthread
func.func @interleaved(%x: f32) {
  tir.for %v in 0 to 2 thread "vthread" {
    tir.for %t in 0 to 8 thread "threadIdx.x" {
      %sum = tir.alloc "local" : !tir.buffer<1xf32>
      tir.for %k in 0 to 4 {
        %tile = tir.alloc "shared" : !tir.buffer<16xf32>
        tir.store %x, %tile[%t]
        %y = tir.load %tile[%v * 8 + %t] : f32
        tir.store %y, %sum[0]
      }
    }
  }
  func.return
}

// CHECK-LABEL: @copy_of_a_copy
// CHECK-NEXT: %first = tir.alloc "local" : !tir.buffer<3x1xf32>
// CHECK-NEXT: %second = tir.alloc "local" : !tir.buffer<3x1xf32>
func.func @copy_of_a_copy(%a: !tir.buffer<3xf32>) {
  tir.for %v in 0 to 3 thread "vthread" {
    %first = tir.alloc "local" : !tir.buffer<1xf32>
    %second = tir.alloc "local" : !tir.buffer<1xf32>
    %x = tir.load %a[%v] : f32
    tir.store %x, %first[0]
    %y = tir.load %first[0] : f32
    tir.store %y, %second[0]
  }
  func.return
}

// -----

// CHECK: tir.for: virtual threads must run from 0 to a constant of at most 64, not from 0 to 65
func.func @f() {
  tir.for %v in 0 to 65 thread "vthread" {
  }
  func.return
}

// -----

// CHECK: tir.call_extern: cannot take a buffer that differs by virtual thread
func.func @f(%x: f32) {
  tir.for %v in 0 to 2 thread "vthread" {
    %own = tir.alloc "local" : !tir.buffer<2xf32>
    tir.store %x, %own[%v]
    tir.call_extern "use"(%own)
  }
  func.return
}
