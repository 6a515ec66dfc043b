// RUN: stepwell-opt %s -p tir-simplify | filecheck %s

// CHECK-LABEL: func.func @digits_of_a_split(
// CHECK-NEXT: tir.for %[[I:[^ ,:]+]] in
// CHECK-NEXT: tir.for %[[J:[^ ,:]+]] in
// CHECK-NEXT: tir.store %{{[^ ,]+}}, %{{[^ ,]+}}[%[[I]]]
// CHECK-NEXT: tir.store %{{[^ ,]+}}, %{{[^ ,]+}}[%[[J]]]
func.func @digits_of_a_split(%a: !tir.buffer<64xf32>, %v: f32) {
  tir.for %i in 0 to 8 {
    tir.for %j in 0 to 4 {
      tir.store %v, %a[(%i * 4 + %j) floordiv 4]
      tir.store %v, %a[(%i * 4 + %j) mod 4]
    }
  }
  func.return
}

// CHECK-LABEL: func.func @digits_rejoin(
// CHECK-NEXT: tir.for %[[I:[^ ,:]+]] in
// CHECK-NEXT: tir.store %{{[^ ,]+}}, %{{[^ ,]+}}[%[[I]]]
func.func @digits_rejoin(%a: !tir.buffer<64xf32>, %v: f32) {
  tir.for %i in 0 to 64 {
    tir.store %v, %a[(%i floordiv 6) * 6 + %i mod 6]
  }
  func.return
}

// CHECK-LABEL: func.func @range_is_one_too_long(
// CHECK-NEXT: tir.for %[[I:[^ ,:]+]] in
// CHECK-NEXT: tir.store %{{[^ ,]+}}, %{{[^ ,]+}}[%[[I]] mod 4]
func.func @range_is_one_too_long(%a: !tir.buffer<64xf32>, %v: f32) {
  tir.for %i in 0 to 5 {
    tir.store %v, %a[%i mod 4]
  }
  func.return
}

// CHECK-LABEL: func.func @test_always_holds(
// CHECK-NEXT: tir.for %[[I:[^ ,:]+]] in 0 to 8 {
// CHECK-NEXT: tir.store %{{[^ ,]+}}, %{{[^ ,]+}}[%[[I]]]
// CHECK-NEXT: }
func.func @test_always_holds(%a: !tir.buffer<64xf32>, %v: f32) {
  tir.for %i in 0 to 8 {
    %c = tir.test %i < 8 : i1
    tir.if %c {
      tir.store %v, %a[%i]
    } else {
      tir.store %v, %a[63]
    }
  }
  func.return
}

// CHECK-LABEL: func.func @test_never_holds(
// CHECK-NEXT: tir.for
// CHECK-NEXT: tir.store %{{[^ ,]+}}, %{{[^ ,]+}}[63]
// CHECK-NEXT: }
func.func @test_never_holds(%a: !tir.buffer<64xf32>, %v: f32) {
  tir.for %i in 0 to 8 {
    %c = tir.test %i >= 8 : i1
    tir.if %c {
      tir.store %v, %a[%i]
    } else {
      tir.store %v, %a[63]
    }
  }
  func.return
}

// CHECK-LABEL: func.func @branches_give_facts(
// CHECK-SAME: %[[I:[^ ,:]+]]: index
// CHECK: tir.store %{{[^ ,]+}}, %{{[^ ,]+}}[%[[I]]]
// CHECK-NEXT: } else {
// CHECK-NEXT: tir.store %{{[^ ,]+}}, %{{[^ ,]+}}[7]
func.func @branches_give_facts(%a: !tir.buffer<64xf32>, %v: f32, %i: index) {
  %c = tir.test %i < 8 : i1
  tir.if %c {
    tir.store %v, %a[min(%i, 7)]
  } else {
    tir.store %v, %a[min(%i, 7)]
  }
  func.return
}

// CHECK-LABEL: func.func @guard_shortens_the_loop(
// CHECK-NEXT: tir.for %{{[^ ,]+}} in 2 to 7 {
// CHECK-NEXT: tir.store
func.func @guard_shortens_the_loop(%a: !tir.buffer<64xf32>, %v: f32) {
  tir.for %i in 0 to 8 {
    %c = tir.test %i >= 2 and %i < 7 : i1
    tir.if %c {
      tir.store %v, %a[%i]
    }
  }
  func.return
}

// CHECK-LABEL: func.func @guard_with_an_else_stays(
// CHECK-NEXT: tir.for %{{[^ ,]+}} in 0 to 8 {
// CHECK-NEXT: tir.test
func.func @guard_with_an_else_stays(%a: !tir.buffer<64xf32>, %v: f32) {
  tir.for %i in 0 to 8 {
    %c = tir.test %i < 7 : i1
    tir.if %c {
      tir.store %v, %a[%i]
    } else {
      tir.store %v, %a[63]
    }
  }
  func.return
}

// CHECK-LABEL: func.func @vector_loop_keeps_its_length(
// CHECK-NEXT: tir.for %{{[^ ,]+}} in 0 to 8 vectorize {
// CHECK-NEXT: tir.test
func.func @vector_loop_keeps_its_length(%a: !tir.buffer<64xf32>, %v: f32, %n: index) {
  tir.for %i in 0 to 8 vectorize {
    %c = tir.test %i < %n : i1
    tir.if %c {
      tir.store %v, %a[%i]
    }
  }
  func.return
}

// CHECK-LABEL: func.func @single_iteration(
// CHECK-NEXT: tir.store %{{[^ ,]+}}, %{{[^ ,]+}}[6]
// CHECK-NEXT: func.return
func.func @single_iteration(%a: !tir.buffer<64xf32>, %v: f32) {
  tir.for %i in 3 to 4 {
    tir.store %v, %a[%i * 2]
  }
  func.return
}

// CHECK-LABEL: func.func @nothing_to_do(
// CHECK-NEXT: func.return
func.func @nothing_to_do(%a: !tir.buffer<64xf32>, %v: f32) {
  tir.for %i in 4 to 4 {
    tir.store %v, %a[%i]
  }
  tir.for %j in 0 to 4 {
    %unused = tir.load %a[%j] : f32
  }
  func.return
}
