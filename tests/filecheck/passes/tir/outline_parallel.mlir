// RUN: DIAGNOSE -p tir-outline-parallel | filecheck %s

// CHECK-LABEL: func.func private @captures.task(
// CHECK-SAME: %[[BEGIN:[^ ,:]+]]: index, %[[END:[^ ,:]+]]: index, %{{[^ ,]+}}: !tir.buffer<0xui8>, %[[A:[^ ,:]+]]: !tir.buffer<64xf32>, %[[V:[^ ,:]+]]: f32)
// CHECK-NEXT: tir.for %[[I:[^ ,:]+]] in %[[BEGIN]] to %[[END]] {
// CHECK-NEXT: tir.store %[[V]], %[[A]][%[[I]]]
// CHECK-LABEL: func.func @captures(
// CHECK-SAME: %[[A:[^ ,:]+]]: !tir.buffer<64xf32>, %[[V:[^ ,:]+]]: f32,
// CHECK-NEXT: %[[FIRST:[^ ,:]+]] = tir.index 2
// CHECK-NEXT: %[[LAST:[^ ,:]+]] = tir.index 64
// CHECK-NEXT: tir.launch @captures.task(%[[A]], %[[V]]) from %[[FIRST]] to %[[LAST]]
func.func @captures(%a: !tir.buffer<64xf32>, %v: f32, %unused: f32) {
  tir.for %i in 2 to 64 parallel {
    tir.store %v, %a[%i]
  }
  func.return
}

// CHECK-LABEL: func.func private @scratch.task(
// CHECK-SAME: %[[SCRATCH:[^ ,:]+]]: !tir.buffer<256xui8>
// CHECK-NEXT: tir.for
// CHECK-NEXT: tir.view %[[SCRATCH]]
func.func @scratch(%v: f32) {
  tir.for %i in 0 to 8 parallel {
    %memory = tir.scratch : !tir.buffer<256xui8>
    %a = tir.view %memory : !tir.buffer<64xf32>
    tir.store %v, %a[%i]
  }
  func.return
}

// Arguments are taken not to overlap, so the task gets the buffer and makes the view again.
// CHECK-LABEL: func.func private @view.task(
// CHECK-SAME: %[[BYTES:[^ ,:]+]]: !tir.buffer<512xui8>
// CHECK-NEXT: tir.view %[[BYTES]] at 64
func.func @view(%bytes: !tir.buffer<512xui8>, %v: f32) {
  %a = tir.view %bytes at 64 : !tir.buffer<64xf32>
  tir.for %i in 0 to 8 parallel {
    tir.store %v, %a[%i]
  }
  func.return
}

// CHECK-LABEL: func.func private @nested.task(
// CHECK-NEXT: tir.for
// CHECK-NEXT: tir.for %{{[^ ,]+}} in 0 to 8 {
func.func @nested(%a: !tir.buffer<64xf32>, %v: f32) {
  tir.for %i in 0 to 8 parallel {
    tir.for %j in 0 to 8 parallel {
      tir.store %v, %a[%i * 8 + %j]
    }
  }
  func.return
}

// CHECK-LABEL: func.func @serial(
// CHECK-NEXT: tir.for
func.func @serial(%a: !tir.buffer<64xf32>, %v: f32) {
  tir.for %i in 0 to 8 {
    tir.store %v, %a[%i]
  }
  func.return
}

// -----

// CHECK: func.call: cannot start threads inside a parallel loop
func.func @f() {
  tir.for %i in 0 to 8 parallel {
    func.call @threaded() : () -> ()
  }
  func.return
}
func.func private @threaded() {
  tir.for %i in 0 to 8 parallel {
  }
  func.return
}
