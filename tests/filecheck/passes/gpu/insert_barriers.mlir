// RUN: DIAGNOSE -p gpu-insert-barriers | filecheck %s

// CHECK-LABEL: @another_threads_element
// CHECK-NOT: tir.barrier
// CHECK: tir.store %v, %s[%t]
// CHECK-NEXT: tir.barrier
// CHECK-NEXT: tir.for %i
// CHECK-NOT: tir.barrier
func.func @another_threads_element(%v: f32) {
  tir.for %t in 0 to 8 thread "threadIdx.x" {
    %s = tir.alloc "shared" : !tir.buffer<8xf32>
    tir.store %v, %s[%t]
    tir.for %i in 0 to 8 {
      %x = tir.load %s[%i] : f32
    }
  }
  func.return
}

// CHECK-LABEL: @own_elements_however_they_are_counted
// CHECK-NOT: tir.barrier
func.func @own_elements_however_they_are_counted(%v: f32, %n: index) {
  tir.for %t in 0 to 8 thread "threadIdx.x" {
    %s = tir.alloc "shared" : !tir.buffer<32xf32>
    tir.for %i in 0 to %n {
      tir.store %v, %s[%i * 8 + %t]
    }
    tir.for %j in 0 to 4 {
      %x = tir.load %s[24 - %j * 8 + %t] : f32
      tir.store %x, %s[%t]
    }
  }
  func.return
}

// CHECK-LABEL: @local_memory
// CHECK-NOT: tir.barrier
func.func @local_memory(%v: f32) {
  tir.for %t in 0 to 8 thread "threadIdx.x" {
    %own = tir.alloc "local" : !tir.buffer<8xf32>
    tir.store %v, %own[%t]
    %x = tir.load %own[0] : f32
  }
  func.return
}

// The tile must be read by all before it is filled again.
// CHECK-LABEL: @refilled_tile
// CHECK: tir.for %k
// CHECK: tir.barrier
// CHECK-NEXT: tir.store
// CHECK-NEXT: tir.barrier
// CHECK-NEXT: tir.load
func.func @refilled_tile(%v: f32) {
  tir.for %t in 0 to 8 thread "threadIdx.x" {
    tir.for %k in 0 to 4 {
      %s = tir.alloc "shared" : !tir.buffer<8xf32>
      tir.store %v, %s[%t]
      %x = tir.load %s[7 - %t] : f32
    }
  }
  func.return
}

// One index, but the element passes to another thread at each step.
// CHECK-LABEL: @sliding_window
// CHECK: tir.for %i
// CHECK-NEXT: tir.barrier
// CHECK-NEXT: tir.load
// CHECK-NEXT: tir.store
func.func @sliding_window() {
  tir.for %t in 0 to 8 thread "threadIdx.x" {
    %s = tir.alloc "shared" : !tir.buffer<11xf32>
    tir.for %i in 0 to 4 {
      %x = tir.load %s[%t + %i] : f32
      tir.store %x, %s[%t + %i]
    }
  }
  func.return
}

// CHECK-LABEL: @threads_take_turns
// CHECK: tir.for %i
// CHECK-NEXT: tir.barrier
// CHECK-NOT: tir.barrier
func.func @threads_take_turns() {
  tir.for %t in 0 to 8 thread "threadIdx.x" {
    %s = tir.alloc "shared" : !tir.buffer<1xf32>
    tir.for %i in 0 to 8 {
      %mine = tir.test %t >= %i and %t < %i + 1 : i1
      tir.if %mine {
        %x = tir.load %s[0] : f32
        tir.store %x, %s[0]
      }
    }
  }
  func.return
}

// CHECK-LABEL: @index_from_data
// CHECK: tir.for %i
// CHECK-NEXT: tir.barrier
// CHECK-NOT: tir.barrier
func.func @index_from_data(%places: !tir.buffer<4x8xi64>) {
  tir.for %t in 0 to 8 thread "threadIdx.x" {
    %s = tir.alloc "shared" : !tir.buffer<8xf32>
    tir.for %i in 0 to 4 {
      %number = tir.load %places[%i, %t] : i64
      %place = arith.index_cast %number : i64 to index
      %x = tir.load %s[%place] : f32
      tir.store %x, %s[%place]
    }
  }
  func.return
}

// CHECK-LABEL: @barrier_that_may_not_run
// CHECK: tir.barrier
// CHECK-NEXT: }
// CHECK-NEXT: tir.barrier
// CHECK-NEXT: tir.load
func.func @barrier_that_may_not_run(%v: f32, %n: index) {
  tir.for %t in 0 to 8 thread "threadIdx.x" {
    %s = tir.alloc "shared" : !tir.buffer<8xf32>
    tir.store %v, %s[%t]
    tir.for %i in 0 to %n {
      tir.barrier
    }
    %x = tir.load %s[0] : f32
  }
  func.return
}

// A statement whose elements depend on data is trusted not to race with itself.
// CHECK-LABEL: @step_of_a_tree
// CHECK-NOT: tir.barrier
// CHECK: func.return
func.func @step_of_a_tree(%half: index) {
  tir.for %t in 0 to 8 thread "threadIdx.x" {
    %s = tir.alloc "shared" : !tir.buffer<8xf32>
    %active = tir.test %t < %half : i1
    tir.if %active {
      %x = tir.load %s[%t + (%half mod 8) * %half] : f32
      tir.store %x, %s[%t]
    }
  }
  func.return
}

// CHECK-LABEL: @step_of_a_tree_by_a_shift
// CHECK-NOT: tir.barrier
// CHECK: func.return
func.func @step_of_a_tree_by_a_shift(%size: i32, %level: i32) {
  tir.for %t in 0 to 8 thread "threadIdx.x" {
    %s = tir.alloc "shared" : !tir.buffer<8xf32>
    %shifted = arith.shrsi %size, %level : i32
    %half = tir.cast %shifted : i32 to index
    %active = tir.test %t < %half : i1
    tir.if %active {
      %x = tir.load %s[%t + %half] : f32
      tir.store %x, %s[%t]
    }
  }
  func.return
}

// CHECK-LABEL: @arms_that_meet
// CHECK: tir.if %some {
// CHECK-NEXT: tir.store
// CHECK-NEXT: }
// CHECK-NEXT: tir.barrier
// CHECK-NEXT: tir.if %some {
// CHECK-NEXT: } else {
// CHECK-NEXT: tir.load
func.func @arms_that_meet(%v: f32) {
  tir.for %t in 0 to 8 thread "threadIdx.x" {
    %s = tir.alloc "shared" : !tir.buffer<8xf32>
    %some = tir.test %t < 4 : i1
    tir.if %some {
      tir.store %v, %s[%t]
    } else {
      %x = tir.load %s[%t - 4] : f32
    }
  }
  func.return
}

// CHECK-LABEL: @arms_that_do_not_meet
// CHECK-NOT: tir.barrier
// CHECK: func.return
func.func @arms_that_do_not_meet(%v: f32) {
  tir.for %t in 0 to 8 thread "threadIdx.x" {
    %s = tir.alloc "shared" : !tir.buffer<8xf32>
    %some = tir.test %t < 4 : i1
    tir.if %some {
      tir.store %v, %s[%t]
    } else {
      tir.store %v, %s[11 - %t]
    }
  }
  func.return
}

// CHECK-LABEL: @shared_flag
// CHECK: tir.barrier
// CHECK-NEXT: tir.while
// CHECK-NEXT: tir.barrier
// CHECK-NEXT: tir.if
// CHECK-NEXT: tir.store
// CHECK-NEXT: }
// CHECK-NEXT: tir.barrier
// CHECK-NEXT: }
func.func @shared_flag(%yes: i1, %no: i1) {
  tir.for %t in 0 to 8 thread "threadIdx.x" {
    %more = tir.alloc "shared" : !tir.buffer<1xi1>
    %first = tir.test %t < 1 : i1
    tir.if %first {
      tir.store %yes, %more[0]
    }
    tir.while %more {
      tir.if %first {
        tir.store %no, %more[0]
      }
    }
  }
  func.return
}

// -----

// CHECK: tir.load: only some threads of the block would reach the barrier that %s needs here
func.func @arms_that_meet_inside_a_branch(%v: f32) {
  tir.for %t in 0 to 8 thread "threadIdx.x" {
    %s = tir.alloc "shared" : !tir.buffer<8xf32>
    %most = tir.test %t < 6 : i1
    tir.if %most {
      %some = tir.test %t < 4 : i1
      tir.if %some {
        tir.store %v, %s[%t]
      } else {
        %x = tir.load %s[%t - 4] : f32
      }
    }
  }
  func.return
}

// -----

// CHECK: tir.load: only some threads of the block would reach the barrier that %s needs here
func.func @f(%v: f32) {
  tir.for %t in 0 to 8 thread "threadIdx.x" {
    %s = tir.alloc "shared" : !tir.buffer<8xf32>
    %some = tir.test %t < 4 : i1
    tir.if %some {
      tir.store %v, %s[%t]
      %x = tir.load %s[3 - %t] : f32
    }
  }
  func.return
}

// -----

// CHECK: tir.barrier: only some threads of the block would reach this barrier; move it out
func.func @f() {
  tir.for %t in 0 to 8 thread "threadIdx.x" {
    tir.for %i in 0 to %t {
      tir.barrier
    }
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
