// RUN: DIAGNOSE -p 'stepwell-set-target{target="cuda"},gpu-split-kernels,gpu-verify-launches' | filecheck %s
// RUN: DIAGNOSE -p gpu-verify-launches | filecheck %s --check-prefix=CPU

// CPU: gpu-verify-launches needs a GPU as the target, not 'llvm

// CHECK: tir.launch_grid @at_the_limits.kernel
func.func @at_the_limits() {
  tir.for %b in 0 to 65535 thread "blockIdx.y" {
    tir.for %t in 0 to 1024 thread "threadIdx.x" {
      %s = tir.alloc "shared" : !tir.buffer<12288xf32>
    }
  }
  func.return
}

// -----

// CHECK: tir.for: 65,536 iterations are bound to blockIdx.y, which can take 65,535; split the loop
func.func @f() {
  tir.for %b in 0 to 65536 thread "blockIdx.y" {
  }
  func.return
}

// -----

// CHECK: tir.for: a block of 64 x 32 x 1 has 2,048 threads, and a GPU allows 1,024; bind shorter loops
func.func @f() {
  tir.for %ty in 0 to 32 thread "threadIdx.y" {
    tir.for %tx in 0 to 64 thread "threadIdx.x" {
    }
  }
  func.return
}

// -----

// CHECK: tir.alloc: a block needs 49,168 bytes of shared memory, 49,152 of them for %tile, and sm_80 allows 49,152
func.func @f() {
  tir.for %t in 0 to 8 thread "threadIdx.x" {
    %flag = tir.alloc "shared" : !tir.buffer<1xf32>
    %tile = tir.alloc "shared" : !tir.buffer<12288xf32>
  }
  func.return
}

// -----

// CHECK: tir.alloc: a thread needs 262,144 bytes of local memory
func.func @f() {
  tir.for %t in 0 to 8 thread "threadIdx.x" {
    %own = tir.alloc "local" : !tir.buffer<65536xf32>
  }
  func.return
}

// -----

// CHECK: tir.shuffle: a warp of sm_80 has 32 threads
func.func @f(%a: !tir.buffer<64xf32>) {
  tir.for %t in 0 to 64 thread "threadIdx.x" {
    %x = tir.load %a[%t] : f32
    %y = tir.shuffle %x xor 32 : f32
  }
  func.return
}

// -----

// CHECK: func.call: a buffer that is passed on must start at a multiple of 16 bytes, not at 4
func.func private @g(%a: !tir.buffer<4xf32>) {
  func.return
}
func.func @f(%bytes: !tir.buffer<64xui8>) {
  %a = tir.view %bytes at 4 : !tir.buffer<4xf32>
  func.call @g(%a) : (!tir.buffer<4xf32>) -> ()
  func.return
}
