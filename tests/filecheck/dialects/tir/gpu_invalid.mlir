// RUN: DIAGNOSE | filecheck %s

// CHECK: tir.for: there is no thread axis "threadIdx.w"
func.func @f() {
  tir.for %t in 0 to 4 thread "threadIdx.w" {
  }
  func.return
}

// -----

// CHECK: tir.barrier: {{.*}}operand
func.func @f(%x: f32) {
  "tir.barrier"(%x) : (f32) -> ()
  func.return
}

// -----

// CHECK: tir.shuffle: takes a scalar, and bits from 1 to 63
func.func @f(%x: f32) {
  %y = tir.shuffle %x xor 64 : f32
  func.return
}

// -----

// CHECK: tir.shuffle: takes a scalar
func.func @f(%x: vector<4xf32>) {
  %y = tir.shuffle %x xor 1 : vector<4xf32>
  func.return
}

// -----

// CHECK: tir.allreduce: takes scalars, and gives one of each type
func.func @f(%x: vector<4xf32>) {
  tir.for %t in 0 to 4 thread "threadIdx.x" {
    %y = tir.allreduce (%x) over (%t) combine (%a, %b) {
      tir.combined %a
    }
  }
  func.return
}

// -----

// CHECK: tir.allreduce: must be over the counters of loops on distinct threadIdx axes
func.func @f(%x: f32) {
  tir.for %block in 0 to 4 thread "blockIdx.x" {
    %y = tir.allreduce (%x) over (%block) combine (%a, %b) {
      tir.combined %a
    }
  }
  func.return
}

// -----

// CHECK: tir.allreduce: combine must take each type twice, and give each once
func.func @f(%x: f32) {
  tir.for %t in 0 to 4 thread "threadIdx.x" {
    %y = tir.allreduce (%x) over (%t) combine (%a, %b) {
      tir.combined %a, %b
    }
  }
  func.return
}

// -----

// CHECK: tir.combined: {{.*}}tir.allreduce
func.func @f(%x: f32) {
  tir.for %t in 0 to 4 {
    tir.combined %x
  }
  func.return
}

// -----

// CHECK: tir.launch_grid: there is no function @missing
func.func @f() {
  tir.launch_grid @missing()
  func.return
}

// -----

// CHECK: tir.launch_grid: @plain must have the attribute stepwell.gpu_kernel
func.func private @plain() {
  func.return
}
func.func @f() {
  tir.launch_grid @plain()
  func.return
}

// -----

// CHECK: tir.launch_grid: @kernel must take these buffers and indices, and no other
func.func private @kernel(%x: f32) attributes {stepwell.gpu_kernel} {
  tir.for %t in 0 to 4 thread "threadIdx.x" {
  }
  func.return
}
func.func @f(%x: f32) {
  tir.launch_grid @kernel(%x)
  func.return
}

// -----

// CHECK: tir.launch_grid: @kernel must be one nest of loops from 0, bound in the order blockIdx.z,
func.func private @kernel() attributes {stepwell.gpu_kernel} {
  tir.for %t in 0 to 4 thread "threadIdx.x" {
    tir.for %b in 0 to 4 thread "blockIdx.x" {
    }
  }
  func.return
}
func.func @f() {
  tir.launch_grid @kernel()
  func.return
}

// -----

// CHECK: tir.launch_grid: the blocks of @kernel must have a constant size
func.func private @kernel(%n: index) attributes {stepwell.gpu_kernel} {
  tir.for %t in 0 to %n thread "threadIdx.x" {
  }
  func.return
}
func.func @f(%n: index) {
  tir.launch_grid @kernel(%n)
  func.return
}

// -----

// CHECK: tir.device_code: its language must be "cuda", "llvm" or "tir"
tir.device_code "opencl" {
}
