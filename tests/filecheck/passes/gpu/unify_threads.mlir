// RUN: DIAGNOSE -p gpu-unify-threads | filecheck %s

// CHECK-LABEL: @shorter_loop_is_guarded
// CHECK-NEXT: tir.for %[[B:\w+]] in 0 to 4 thread "blockIdx.x"
// CHECK-NEXT: tir.for %[[T:\w+]] in 0 to 8 thread "threadIdx.x"
// CHECK-NEXT: %s = tir.alloc "shared"
// CHECK-NEXT: tir.test %[[T]] < 6
// CHECK-NEXT: tir.if
// CHECK-NEXT: tir.store %v, %s[%[[T]]]
// CHECK-NEXT: }
// CHECK-NEXT: tir.store %v, %a[%[[B]], %[[T]]]
func.func @shorter_loop_is_guarded(%a: !tir.buffer<4x8xf32>, %v: f32) {
  tir.for %b in 0 to 4 thread "blockIdx.x" {
    %s = tir.alloc "shared" : !tir.buffer<6xf32>
    tir.for %i in 0 to 6 thread "threadIdx.x" {
      tir.store %v, %s[%i]
    }
    tir.for %j in 0 to 8 thread "threadIdx.x" {
      tir.store %v, %a[%b, %j]
    }
  }
  func.return
}

// CHECK-LABEL: @blocks_go_outside
// CHECK-NEXT: 0 to 2 thread "blockIdx.y"
// CHECK-NEXT: 0 to 8 thread "threadIdx.x"
func.func @blocks_go_outside(%a: !tir.buffer<8x2xf32>, %v: f32) {
  tir.for %t in 0 to 8 thread "threadIdx.x" {
    tir.for %b in 0 to 2 thread "blockIdx.y" {
      tir.store %v, %a[%t, %b]
    }
  }
  func.return
}

// CHECK-LABEL: @one_thread_writes_what_all_would
// CHECK: tir.store %v, %own[0]
// CHECK-NEXT: tir.test %t < 1
// CHECK-NEXT: tir.if
// CHECK-NEXT: tir.store %v, %a[%b]
// CHECK: tir.test %t < 4
// CHECK-NEXT: tir.if
// CHECK-NEXT: tir.test %t < 1
// CHECK-NEXT: tir.if
// CHECK-NEXT: tir.store %v, %s[0]
// CHECK: tir.test %t >= 7
// CHECK-NEXT: tir.if
// CHECK-NEXT: tir.store %v, %s[1]
func.func @one_thread_writes_what_all_would(%a: !tir.buffer<4xf32>, %v: f32) {
  tir.for %b in 0 to 4 thread "blockIdx.x" {
    tir.for %t in 0 to 8 thread "threadIdx.x" {
      %own = tir.alloc "local" : !tir.buffer<1xf32>
      %s = tir.alloc "shared" : !tir.buffer<2xf32>
      tir.store %v, %own[0]
      tir.store %v, %a[%b]
      %some = tir.test %t < 4 : i1
      tir.if %some {
        tir.store %v, %s[0]
      }
      %last = tir.test %t >= 7 : i1
      tir.if %last {
        tir.store %v, %s[1]
      }
    }
  }
  func.return
}

// CHECK-LABEL: @scalar_gets_a_launch
// CHECK-NEXT: tir.for %{{\w+}} in 0 to 1 thread "blockIdx.x"
// CHECK-NEXT: tir.load
// CHECK-NEXT: tir.store
func.func @scalar_gets_a_launch(%a: !tir.buffer<2xf32>) {
  %x = tir.load %a[0] : f32
  tir.store %x, %a[1]
  func.return
}

// CHECK-LABEL: @host_loops_over_launches
// CHECK-NEXT: tir.for %step in 0 to 4 {
// CHECK-NEXT: thread "threadIdx.x"
func.func @host_loops_over_launches(%a: !tir.buffer<4x8xf32>, %v: f32) {
  tir.for %step in 0 to 4 {
    tir.for %t in 0 to 8 thread "threadIdx.x" {
      tir.store %v, %a[%step, %t]
    }
  }
  func.return
}

// CHECK-LABEL: @value_with_two_stores
// CHECK: %x = tir.load
// CHECK-NEXT: %[[FIRST:\w+]] = tir.test %t < 1
// CHECK-NEXT: tir.if %[[FIRST]] {
// CHECK-NEXT: tir.store %x, %one[0]
// CHECK-NEXT: }
// CHECK-NEXT: tir.store %x, %each[%t]
func.func @value_with_two_stores(%a: !tir.buffer<8xf32>, %one: !tir.buffer<1xf32>, %each: !tir.buffer<8xf32>) {
  tir.for %t in 0 to 8 thread "threadIdx.x" {
    %x = tir.load %a[0] : f32
    tir.store %x, %one[0]
    tir.store %x, %each[%t]
  }
  func.return
}

// -----

// CHECK: tir.for: %a is computed on the host, which cannot reach a GPU's memory; bind a loop
func.func @f(%a: !tir.buffer<8xf32>, %v: f32) {
  tir.for %i in 0 to 8 {
    tir.store %v, %a[%i]
  }
  func.return
}

// -----

// CHECK: tir.for: a GPU has no parallel loop; bind it to blockIdx instead
func.func @f() {
  tir.for %i in 0 to 8 parallel {
  }
  func.return
}

// -----

// CHECK: a loop bound to threadIdx.x must have a constant length, not N
func.func @f(%a: !tir.buffer<(N)xf32>) {
  tir.for %t in 0 to N thread "threadIdx.x" {
  }
  func.return
}

// -----

// CHECK: a loop bound to threadIdx.x must start at 0, and have one length throughout its launch
func.func @f() {
  tir.for %b in 0 to 8 thread "blockIdx.x" {
    tir.for %t in 0 to %b thread "threadIdx.x" {
    }
  }
  func.return
}

// -----

// CHECK: a loop bound to blockIdx.x runs 4 times, and another in its launch 8
func.func @f() {
  tir.for %b in 0 to 8 thread "blockIdx.x" {
    tir.for %c in 0 to 4 thread "blockIdx.x" {
    }
  }
  func.return
}

// -----

// CHECK: tir.alloc: %s is shared memory, so its size cannot depend on N; compute it at an inner loop
func.func @f(%a: !tir.buffer<(N)xf32>) {
  tir.for %b in 0 to 8 thread "blockIdx.x" {
    %s = tir.alloc "shared" : !tir.buffer<(N)xf32>
  }
  func.return
}
