// RUN: DIAGNOSE -p gpu-split-kernels | filecheck %s

// Constants and views are made again, so that a kernel takes only buffers and indices.
// CHECK-LABEL: func.func private @steps.kernel(
// CHECK-SAME: stepwell.gpu_kernel
// CHECK-NEXT: thread "threadIdx.x"
// CHECK-DAG: arith.constant
// CHECK-DAG: tir.view
// CHECK-LABEL: func.func @steps(
// CHECK: tir.for %step in 0 to 4 {
// CHECK-NEXT: tir.launch_grid @steps.kernel(%bytes, %step)
func.func @steps(%bytes: !tir.buffer<256xui8>, %unused: index) {
  %a = tir.view %bytes at 128 : !tir.buffer<32xf32>
  %one = arith.constant 1.0 : f32
  tir.for %step in 0 to 4 {
    tir.for %t in 0 to 8 thread "threadIdx.x" {
      tir.store %one, %a[%step * 8 + %t]
    }
  }
  func.return
}

// CHECK-LABEL: func.func @two(
// CHECK-NEXT: tir.launch_grid @two.kernel()
// CHECK-NEXT: tir.launch_grid @two.kernel{{.+}}(%n)
func.func @two(%n: index) {
  tir.for %t in 0 to 8 thread "threadIdx.x" {
  }
  tir.for %b in 0 to %n thread "blockIdx.x" {
  }
  func.return
}

// -----

// CHECK: tir.for: must go through gpu-unify-threads first
func.func @f() {
  tir.for %t in 0 to 8 thread "threadIdx.x" {
    tir.for %b in 0 to 8 thread "blockIdx.x" {
    }
  }
  func.return
}
