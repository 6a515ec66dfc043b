// RUN: DIAGNOSE -p tir-place-storage | filecheck %s

// CHECK-LABEL: func.func private @small(
// CHECK-SAME: ) {
// CHECK-NEXT: tir.alloc "stack"
func.func private @small() {
  %t = tir.alloc : !tir.buffer<1024xf32>
  func.return
}

// Both are live at once, and each starts on a cache line.
// CHECK-LABEL: func.func private @large(
// CHECK-SAME: %[[WORKSPACE:[^ ,:]+]]: !tir.buffer<12352xui8>)
// CHECK-NEXT: tir.view %[[WORKSPACE]] : !tir.buffer<1025xf32>
// CHECK-NEXT: tir.view %[[WORKSPACE]] at 4160 : !tir.buffer<2048xf32>
func.func private @large() {
  %t = tir.alloc : !tir.buffer<1025xf32>
  %u = tir.alloc : !tir.buffer<2048xf32>
  func.return
}

// CHECK-LABEL: func.func private @successive_loops_share(
// CHECK-SAME: %[[WORKSPACE:[^ ,:]+]]: !tir.buffer<8192xui8>)
// CHECK: tir.view %[[WORKSPACE]] :
// CHECK: tir.view %[[WORKSPACE]] :
func.func private @successive_loops_share() {
  tir.for %i in 0 to 2 {
    %t = tir.alloc : !tir.buffer<2048xf32>
  }
  tir.for %j in 0 to 2 {
    %u = tir.alloc : !tir.buffer<2048xf32>
  }
  func.return
}

// CHECK-LABEL: func.func private @each_thread_has_its_own(
// CHECK-SAME: ) {
// CHECK-NEXT: tir.for
// CHECK-NEXT: %[[SCRATCH:[^ ,:]+]] = tir.scratch : !tir.buffer<8192xui8>
// CHECK-NEXT: tir.view %[[SCRATCH]] : !tir.buffer<2048xf32>
func.func private @each_thread_has_its_own() {
  tir.for %i in 0 to 2 parallel {
    %t = tir.alloc : !tir.buffer<2048xf32>
  }
  func.return
}

// Parameters lie in order of use. Callees share the memory above the caller's own.
// CHECK-LABEL: func.func @main(
// CHECK-SAME: %[[PARAMS:[^ ,:]+]]: !tir.buffer<128xui8>, %[[WORKSPACE:[^ ,:]+]]: !tir.buffer<20544xui8>)
// CHECK-SAME: stepwell.params = {b = 0 : i64, a = 64 : i64}
// CHECK-NEXT: tir.view %[[PARAMS]] :
// CHECK-NEXT: tir.view %[[PARAMS]] at 64 :
// CHECK-NEXT: tir.view %[[WORKSPACE]] :
// CHECK-NEXT: %[[FIRST:[^ ,:]+]] = tir.view %[[WORKSPACE]] at 8192 :
// CHECK-NEXT: func.call @large(%[[FIRST]])
// CHECK-NEXT: %[[SECOND:[^ ,:]+]] = tir.view %[[WORKSPACE]] at 8192 :
// CHECK-NEXT: func.call @successive_loops_share(%[[SECOND]])
// CHECK-NEXT: func.call @small()
func.func @main() {
  %b = tir.param "b" : !tir.buffer<4xf32>
  %a = tir.param "a" : !tir.buffer<4xf32>
  %t = tir.alloc : !tir.buffer<2048xf32>
  func.call @large() : () -> ()
  func.call @successive_loops_share() : () -> ()
  func.call @small() : () -> ()
  func.return
}

relay.prepare {
  %w = relay.weight "w" : !relay.tensor<4xf32>
  relay.define_param "a" = %w
  relay.define_param "b" = %w
}

// -----

// CHECK-LABEL: func.func @symbolic(
// CHECK-SAME: !tir.buffer<0xui8>, %{{[^ ,]+}}: !tir.buffer<0xui8>)
// CHECK-NEXT: %[[T:[^ ,:]+]] = tir.heap_alloc N * 4 bytes : !tir.buffer<(N)xf32>
// CHECK-NEXT: tir.load %[[T]][0]
func.func @symbolic() {
  %t = tir.alloc : !tir.buffer<(N)xf32>
  %e = tir.load %t[0] : f32
  func.return
}

// -----

// CHECK: func.func: recursion is not supported
func.func private @f() {
  func.call @f() : () -> ()
  func.return
}

// -----

// CHECK: func.call: @external must be private and have a body
func.func @f() {
  func.call @external() : () -> ()
  func.return
}
func.func private @external() -> ()

// -----

// "local" and "global" are placed by size, and "stack" is kept whatever the size.
// CHECK-LABEL: func.func @scopes(
// CHECK-SAME: %[[WORKSPACE:[^ ,:]+]]: !tir.buffer<8192xui8>)
// CHECK-NEXT: tir.alloc "stack" : !tir.buffer<4xf32>
// CHECK-NEXT: tir.alloc "stack" : !tir.buffer<8xf32>
// CHECK-NEXT: tir.view %[[WORKSPACE]] : !tir.buffer<2048xf32>
// CHECK-NEXT: tir.alloc "stack" : !tir.buffer<4096xf32>
func.func @scopes() {
  %a = tir.alloc "local" : !tir.buffer<4xf32>
  %b = tir.alloc "global" : !tir.buffer<8xf32>
  %c = tir.alloc "local" : !tir.buffer<2048xf32>
  %d = tir.alloc "stack" : !tir.buffer<4096xf32>
  func.return
}

// -----

// CHECK: tir.alloc: a CPU has no "shared" memory; use "local" or "global"
func.func @f() {
  %t = tir.alloc "shared" : !tir.buffer<8xf32>
  func.return
}
