// RUN: stepwell-opt %s -p tir-partition-loops | filecheck %s
// RUN: stepwell-opt %s -p tir-partition-loops,tir-simplify | filecheck %s --check-prefix=SIMPLIFIED

// CHECK-LABEL: func.func @tail(
// CHECK-NEXT: tir.for %{{[^ ,]+}} in 0 to 7 {
// CHECK: tir.for %{{[^ ,]+}} in 7 to 8 {
// SIMPLIFIED-LABEL: @tail(
// SIMPLIFIED-NEXT: tir.for %{{[^ ,]+}} in 0 to 7 {
// SIMPLIFIED-NEXT: tir.for %{{[^ ,]+}} in 0 to 4 vectorize {
// SIMPLIFIED-NEXT: tir.store
// SIMPLIFIED: tir.for %{{[^ ,]+}} in 0 to 2 vectorize {
// SIMPLIFIED-NEXT: tir.store
func.func @tail(%a: !tir.buffer<64xf32>, %v: f32) {
  tir.for %o in 0 to 8 {
    tir.for %i in 0 to 4 vectorize {
      %c = tir.test %o * 4 + %i < 30 : i1
      tir.if %c {
        tir.store %v, %a[%o * 4 + %i]
      }
    }
  }
  func.return
}

// CHECK-LABEL: func.func @both_borders(
// CHECK-NEXT: tir.for %{{[^ ,]+}} in 0 to 1 {
// CHECK: tir.for %{{[^ ,]+}} in 1 to 9 {
// CHECK: tir.for %{{[^ ,]+}} in 9 to 10 {
func.func @both_borders(%a: !tir.buffer<64xf32>, %v: f32) {
  tir.for %i in 0 to 10 {
    %c = tir.test %i >= 1 and %i < 9 : i1
    tir.if %c {
      tir.store %v, %a[%i]
    } else {
      tir.store %v, %a[63]
    }
  }
  func.return
}

// Cutting it would start the threads twice, so its body gets two versions.
// CHECK-LABEL: func.func @parallel_loop_stays_whole(
// CHECK-NEXT: tir.for %[[O:[^ ,:]+]] in 0 to 8 parallel {
// CHECK-NEXT: %[[STEADY:[^ ,:]+]] = tir.test %[[O]] < 7
// CHECK-NEXT: tir.if %[[STEADY]] {
// CHECK-NEXT: tir.for {{.*}} vectorize
// CHECK: } else {
// CHECK-NEXT: tir.for {{.*}} vectorize
func.func @parallel_loop_stays_whole(%a: !tir.buffer<64xf32>, %v: f32) {
  tir.for %o in 0 to 8 parallel {
    tir.for %i in 0 to 4 vectorize {
      %c = tir.test %o * 4 + %i < 30 : i1
      tir.if %c {
        tir.store %v, %a[%o * 4 + %i]
      }
    }
  }
  func.return
}

// CHECK-LABEL: func.func @test_ignores_the_counter(
// CHECK-NEXT: tir.for %{{[^ ,]+}} in 0 to 8 {
// CHECK-NEXT: tir.for
// CHECK-NOT: tir.for
// CHECK: func.return
func.func @test_ignores_the_counter(%a: !tir.buffer<64xf32>, %v: f32, %n: index) {
  tir.for %o in 0 to 8 {
    tir.for %i in 0 to 4 vectorize {
      %c = tir.test %i < %n : i1
      tir.if %c {
        tir.store %v, %a[%o * 4 + %i]
      }
    }
  }
  func.return
}

// CHECK-LABEL: func.func @tile_is_not_cut(
// CHECK-NEXT: tir.for %{{[^ ,]+}} in 0 to 8 unroll {
// CHECK-NOT: tir.for
// CHECK: func.return
func.func @tile_is_not_cut(%a: !tir.buffer<64xf32>, %v: f32) {
  tir.for %i in 0 to 8 unroll {
    %c = tir.test %i < 7 : i1
    tir.if %c {
      tir.store %v, %a[%i]
    } else {
      tir.store %v, %a[63]
    }
  }
  func.return
}
