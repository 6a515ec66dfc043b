// RUN: DIAGNOSE -p tir-vectorize | filecheck %s

// CHECK-LABEL: func.func @invariants_stay_scalar(
// CHECK-NEXT: %[[S:[^ ,:]+]] = tir.load %{{[^ ,]+}}[63] : f32
// CHECK-NEXT: %[[E:[^ ,:]+]] = tir.load %{{[^ ,]+}}[lane + 8] : vector<8xf32>
// CHECK-NEXT: %[[WIDE:[^ ,:]+]] = tir.broadcast %[[S]] : vector<8xf32>
// CHECK-NEXT: %[[P:[^ ,:]+]] = arith.mulf %[[E]], %[[WIDE]] : vector<8xf32>
// CHECK-NEXT: tir.store %[[P]], %{{[^ ,]+}}[lane + 8]
// CHECK-NEXT: func.return
func.func @invariants_stay_scalar(%a: !tir.buffer<64xf32>, %v: f32) {
  tir.for %i in 8 to 16 vectorize {
    %s = tir.load %a[63] : f32
    %e = tir.load %a[%i] : f32
    %p = arith.mulf %e, %s : f32
    tir.store %p, %a[%i]
  }
  func.return
}

// CHECK-LABEL: func.func @guard_becomes_a_mask(
// CHECK-NEXT: %[[MASK:[^ ,:]+]] = tir.test lane < 5 : vector<8xi1>
// CHECK-NEXT: %[[E:[^ ,:]+]] = tir.masked_load %{{[^ ,]+}}[lane] where %[[MASK]]
// CHECK-NEXT: tir.masked_store %[[E]], %{{[^ ,]+}}[lane + 8] where %[[MASK]]
func.func @guard_becomes_a_mask(%a: !tir.buffer<64xf32>, %v: f32) {
  tir.for %i in 0 to 8 vectorize {
    %c = tir.test %i < 5 : i1
    tir.if %c {
      %e = tir.load %a[%i] : f32
      tir.store %e, %a[%i + 8]
    }
  }
  func.return
}

// CHECK-LABEL: func.func @else_takes_the_other_lanes(
// CHECK-NEXT: %[[MASK:[^ ,:]+]] = tir.test
// CHECK: %[[OTHERS:[^ ,:]+]] = arith.xori %[[MASK]],
// CHECK: %[[E:[^ ,:]+]] = tir.masked_load %{{[^ ,]+}}[lane] where %[[OTHERS]]
// CHECK: tir.select %[[MASK]], %{{[^ ,]+}}, %[[E]]
func.func @else_takes_the_other_lanes(%a: !tir.buffer<64xf32>, %v: f32) {
  tir.for %i in 0 to 8 vectorize {
    %c = tir.test %i < 5 : i1
    %r = tir.if %c -> f32 {
      tir.yield %v
    } else {
      %e = tir.load %a[%i] : f32
      tir.yield %e
    }
    tir.store %r, %a[%i]
  }
  func.return
}

// CHECK-LABEL: func.func @nested_guards(
// CHECK: %[[OUTER:[^ ,:]+]] = tir.test lane < 5
// CHECK: %[[INNER:[^ ,:]+]] = tir.test lane >= 2
// CHECK: %[[BOTH:[^ ,:]+]] = arith.andi %[[OUTER]], %[[INNER]]
// CHECK: tir.masked_store {{.*}} where %[[BOTH]]
func.func @nested_guards(%a: !tir.buffer<64xf32>, %v: f32) {
  tir.for %i in 0 to 8 vectorize {
    %c = tir.test %i < 5 : i1
    tir.if %c {
      %d = tir.test %i >= 2 : i1
      tir.if %d {
        tir.store %v, %a[%i]
      }
    }
  }
  func.return
}

// CHECK-LABEL: func.func @uniform_branch_stays(
// CHECK-NEXT: %[[C:[^ ,:]+]] = tir.test {{.*}} : i1
// CHECK-NEXT: tir.if %[[C]] {
// CHECK: tir.store %{{[^ ,]+}}, %{{[^ ,]+}}[lane]
func.func @uniform_branch_stays(%a: !tir.buffer<64xf32>, %v: f32, %n: index) {
  tir.for %i in 0 to 8 vectorize {
    %c = tir.test %n < 5 : i1
    tir.if %c {
      tir.store %v, %a[%i]
    }
  }
  func.return
}

// CHECK-LABEL: func.func @gather(
// CHECK: %[[AT:[^ ,:]+]] = tir.cast {{.*}} to vector<8xindex>
// CHECK-NEXT: tir.load %{{[^ ,]+}}[%[[AT]]] : vector<8xf32>
func.func @gather(%a: !tir.buffer<64xf32>, %v: f32, %table: !tir.buffer<8xi64>) {
  tir.for %i in 0 to 8 vectorize {
    %k = tir.load %table[%i] : i64
    %at = tir.cast %k : i64 to index
    %e = tir.load %a[%at] : f32
    tir.store %e, %a[%i + 32]
  }
  func.return
}

// CHECK-LABEL: func.func @inner_loop_stays(
// CHECK-NEXT: tir.for %[[J:[^ ,:]+]] in 0 to 4 {
// CHECK: tir.store %{{[^ ,]+}}, %{{[^ ,]+}}[%[[J]] * 8 + lane]
func.func @inner_loop_stays(%a: !tir.buffer<64xf32>, %v: f32) {
  tir.for %i in 0 to 8 vectorize {
    tir.for %j in 0 to 4 {
      tir.store %v, %a[%j * 8 + %i]
    }
  }
  func.return
}

// CHECK-LABEL: func.func @unmarked(
// CHECK-NEXT: tir.for
func.func @unmarked(%a: !tir.buffer<64xf32>, %v: f32) {
  tir.for %i in 0 to 8 {
    tir.store %v, %a[%i]
  }
  func.return
}

// -----

// CHECK: tir.store: would write every lane to one element, so the loop around it cannot be vectorised
func.func @f(%a: !tir.buffer<64xf32>, %v: f32) {
  tir.for %i in 0 to 8 vectorize {
    %e = tir.load %a[%i] : f32
    tir.store %e, %a[0]
  }
  func.return
}

// -----

// CHECK: tir.for: is marked parallel, so the loop around it cannot be vectorised
func.func @f(%a: !tir.buffer<64xf32>, %v: f32) {
  tir.for %i in 0 to 8 vectorize {
    tir.for %j in 0 to 4 parallel {
      tir.store %v, %a[%j * 8 + %i]
    }
  }
  func.return
}

// -----

// CHECK: tir.for: cannot run once for each lane, so the loop around it cannot be vectorised
func.func @f(%a: !tir.buffer<64xf32>, %v: f32) {
  tir.for %i in 0 to 8 vectorize {
    tir.for %j in 0 to %i {
      tir.store %v, %a[%j * 8 + %i]
    }
  }
  func.return
}

// -----

// CHECK: tir.alloc: cannot run once for each lane, so the loop around it cannot be vectorised
func.func @f() {
  tir.for %i in 0 to 8 vectorize {
    %t = tir.alloc : !tir.buffer<4xf32>
  }
  func.return
}

// -----

// CHECK: tir.load: is already a vector, so the loop around it cannot be vectorised
func.func @f(%a: !tir.buffer<64xf32>, %v: f32) {
  tir.for %i in 0 to 8 vectorize {
    %e = tir.load %a[lane] : vector<8xf32>
  }
  func.return
}

// -----

// A lane that the branch leaves out passes the check.
// CHECK-LABEL: func.func @check_under_a_mask(
// CHECK-DAG: %[[MASK:[^ ,:]+]] = tir.test lane < 5 : vector<8xi1>
// CHECK-DAG: %[[OK:[^ ,:]+]] = tir.test lane < 6 : vector<8xi1>
// CHECK: %[[TRUE:[^ ,:]+]] = arith.constant true
// CHECK-NEXT: %[[ONES:[^ ,:]+]] = tir.broadcast %[[TRUE]]
// CHECK-NEXT: %[[OFF:[^ ,:]+]] = arith.xori %[[MASK]], %[[ONES]]
// CHECK-NEXT: %[[HOLDS:[^ ,:]+]] = arith.ori %[[OK]], %[[OFF]]
// CHECK-NEXT: tir.check %[[HOLDS]] "too far"
func.func @check_under_a_mask() {
  tir.for %i in 0 to 8 vectorize {
    %taken = tir.test %i < 5 : i1
    tir.if %taken {
      %ok = tir.test %i < 6 : i1
      tir.check %ok "too far"
    }
  }
  func.return
}

// -----

// CHECK-LABEL: func.func @call_extern(
// CHECK-NEXT: %[[E:[^ ,:]+]] = tir.load %{{[^ ,]+}}[lane] : vector<8xf32>
// CHECK-NEXT: %[[P:[^ ,:]+]] = tir.broadcast
// CHECK-NEXT: %[[R:[^ ,:]+]] = tir.call_extern "powf"(%[[E]], %[[P]]) : vector<8xf32>
// CHECK-NEXT: tir.store %[[R]], %{{[^ ,]+}}[lane]
func.func @call_extern(%a: !tir.buffer<8xf32>, %p: f32) {
  tir.for %i in 0 to 8 vectorize {
    %e = tir.load %a[%i] : f32
    %r = tir.call_extern "powf"(%e, %p) : f32
    tir.store %r, %a[%i]
  }
  func.return
}

// -----

// CHECK: tir.call_extern: takes a pointer, so the loop around it cannot be vectorised
func.func @f(%a: !tir.buffer<8xf32>) {
  tir.for %i in 0 to 8 vectorize {
    %r = tir.call_extern "total"(%a) : f32
  }
  func.return
}
