// RUN: ROUNDTRIP

// CHECK-LABEL: @kernel
// CHECK: tir.barrier
// CHECK-NEXT: %y = tir.shuffle %x xor 16 : f32
// CHECK-NEXT: %sum, %most = tir.allreduce (%y, %k) over (%ty, %tx) combine (%p, %m, %q, %n) {
// CHECK: tir.combined %s, %t
func.func private @kernel(%a: !tir.buffer<8xf32>, %blocks: index) attributes {stepwell.gpu_kernel} {
  tir.for %bx in 0 to %blocks thread "blockIdx.x" {
    tir.for %ty in 0 to 2 thread "threadIdx.y" {
      tir.for %tx in 0 to 32 thread "threadIdx.x" {
        %x = tir.load %a[0] : f32
        %k = arith.constant 1 : i32
        tir.barrier
        %y = tir.shuffle %x xor 16 : f32
        %sum, %most = tir.allreduce (%y, %k) over (%ty, %tx) combine (%p, %m, %q, %n) {
          %s = arith.addf %p, %q : f32
          %t = arith.maxsi %m, %n : i32
          tir.combined %s, %t
        }
      }
    }
  }
  func.return
}

// CHECK-LABEL: @host
// CHECK-NEXT: tir.launch_grid @kernel(%a, %n)
func.func @host(%a: !tir.buffer<8xf32>, %n: index) {
  tir.launch_grid @kernel(%a, %n)
  func.return
}

// CHECK-LABEL: tir.device_code "cuda" {
// CHECK-NEXT: "__global__ void k() {"
// CHECK-NEXT: "}"
// CHECK-NEXT: }
tir.device_code "cuda" {
  "__global__ void k() {"
  "}"
}
