// RUN: DIAGNOSE -p 'stepwell-set-target{target="cuda"},gpu-lower-allreduce' | filecheck %s
// RUN: DIAGNOSE -p 'stepwell-set-target{target="rocm"},gpu-lower-allreduce' | filecheck %s --check-prefix=AMD
// RUN: DIAGNOSE -p gpu-lower-allreduce | filecheck %s --check-prefix=CPU

// CPU: gpu-lower-allreduce needs a GPU as the target, not 'llvm

// CHECK-LABEL: @within_a_warp
// CHECK-NOT: tir.alloc
// CHECK: %[[FAR:\w+]] = tir.shuffle %x xor 2
// CHECK-NEXT: %[[PAIR:\w+]] = arith.addf %x, %[[FAR]]
// CHECK-NEXT: %[[NEAR:\w+]] = tir.shuffle %[[PAIR]] xor 1
// CHECK-NEXT: %[[ALL:\w+]] = arith.addf %[[PAIR]], %[[NEAR]]
// CHECK-NEXT: tir.store %[[ALL]]
func.func @within_a_warp(%out: !tir.buffer<4xf32>, %x: f32) {
  tir.for %tx in 0 to 4 thread "threadIdx.x" {
    %y = tir.allreduce (%x) over (%tx) combine (%a, %b) {
      %c = arith.addf %a, %b : f32
      tir.combined %c
    }
    tir.store %y, %out[%tx]
  }
  func.return
}

// CHECK-LABEL: @two_warps_a_row
// CHECK-COUNT-5: tir.shuffle
// CHECK: %parts = tir.alloc "shared" : !tir.buffer<3x2xf32>
// CHECK: tir.test %tx mod 32 < 1
// CHECK: tir.store %{{\w+}}, %parts[%ty, %tx floordiv 32]
// AMD-LABEL: @two_warps_a_row
// AMD: xor 32
// AMD-NOT: tir.alloc
// AMD: func.return
func.func @two_warps_a_row(%x: f32) {
  tir.for %ty in 0 to 3 thread "threadIdx.y" {
    tir.for %tx in 0 to 64 thread "threadIdx.x" {
      %y = tir.allreduce (%x) over (%tx) combine (%a, %b) {
        %c = arith.addf %a, %b : f32
        tir.combined %c
      }
    }
  }
  func.return
}

// CHECK-LABEL: @down_columns
// CHECK-NOT: tir.shuffle
// CHECK: tir.alloc "shared" : !tir.buffer<32x3xf32>
// CHECK: tir.store %x, %parts[%tx, %ty]
func.func @down_columns(%x: f32) {
  tir.for %ty in 0 to 3 thread "threadIdx.y" {
    tir.for %tx in 0 to 32 thread "threadIdx.x" {
      %y = tir.allreduce (%x) over (%ty) combine (%a, %b) {
        %c = arith.addf %a, %b : f32
        tir.combined %c
      }
    }
  }
  func.return
}

// -----

// CHECK: tir.allreduce: only some threads of the block reach this reduction
func.func @f(%x: f32) {
  tir.for %tx in 0 to 32 thread "threadIdx.x" {
    %some = tir.test %tx < 20 : i1
    tir.if %some {
      %y = tir.allreduce (%x) over (%tx) combine (%a, %b) {
        tir.combined %a
      }
    }
  }
  func.return
}
