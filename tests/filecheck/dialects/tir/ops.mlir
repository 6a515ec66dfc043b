// RUN: ROUNDTRIP

// CHECK-LABEL: func.func @loops(
// CHECK-NEXT: tir.for %i in 0 to N parallel {
// CHECK-NEXT: tir.for %j in %i to min({{%n, 8|8, %n}}) {
// CHECK-NEXT: tir.for %k in %j to %j + 2 unroll {
// CHECK-NEXT: tir.for %l in 0 to 8 vectorize {
// CHECK-NEXT: }
// CHECK-NEXT: }
// CHECK-NEXT: }
// CHECK-NEXT: }
func.func @loops(%n: index) {
  tir.for %i in 0 to N parallel {
    tir.for %j in %i to min(%n, 8) {
      tir.for %k in %j to %j + 2 unroll {
        tir.for %l in 0 to 8 vectorize {
        }
      }
    }
  }
  func.return
}

// CHECK-LABEL: func.func @branches(
// CHECK-NEXT: tir.if %c {
// CHECK-NEXT: tir.store %x, %a[]
// CHECK-NEXT: }
// CHECK-NEXT: %y, %j = tir.if %c -> f32, index {
// CHECK-NEXT: tir.yield %x, %i
// CHECK-NEXT: } else {
// CHECK-NEXT: %old = tir.load %a[] : f32
// CHECK-NEXT: tir.yield %old, %i
// CHECK-NEXT: }
func.func @branches(%c: i1, %x: f32, %i: index, %a: !tir.buffer<f32>) {
  tir.if %c {
    tir.store %x, %a[]
  }
  %y, %j = tir.if %c -> f32, index {
    tir.yield %x, %i
  } else {
    %old = tir.load %a[] : f32
    tir.yield %old, %i
  }
  func.return
}

// CHECK-LABEL: func.func @buffers(
// CHECK-NEXT: %free = tir.alloc : !tir.buffer<(N)x4xf32>
// CHECK-NEXT: %stack = tir.alloc "stack" : !tir.buffer<4xi1>
// CHECK-NEXT: %scratch = tir.scratch : !tir.buffer<256xui8>
// CHECK-NEXT: %whole = tir.view %scratch : !tir.buffer<8x8xf32>
// CHECK-NEXT: %part = tir.view %scratch at %i * 64 : !tir.buffer<16xi32>
// CHECK-NEXT: %shaped = tir.param "fc.t" : !tir.buffer<3x2xf32>
// CHECK-NEXT: %flat = tir.param "fc.t" : !tir.buffer<6xf32>
func.func @buffers(%i: index) {
  %free = tir.alloc : !tir.buffer<(N)x4xf32>
  %stack = tir.alloc "stack" : !tir.buffer<4xi1>
  %scratch = tir.scratch : !tir.buffer<256xui8>
  %whole = tir.view %scratch : !tir.buffer<8x8xf32>
  %part = tir.view %scratch at %i * 64 : !tir.buffer<16xi32>
  %shaped = tir.param "fc.t" : !tir.buffer<3x2xf32>
  %flat = tir.param "fc.t" : !tir.buffer<6xf32>
  func.return
}

// CHECK-LABEL: func.func @accesses(
// CHECK-NEXT: %one = tir.load %a[%i, 3] : f32
// CHECK-NEXT: %row = tir.load %a[0, %i * 8 + lane] : vector<8xf32>
// CHECK-NEXT: %gathered = tir.masked_load %a[%at, lane] where %mask : vector<8xf32>
// CHECK-NEXT: tir.store %one, %a[%i, 4]
// CHECK-NEXT: tir.store %row, %a[1, lane * 2]
// CHECK-NEXT: tir.masked_store %gathered, %a[2, lane] where %mask
func.func @accesses(%a: !tir.buffer<4x64xf32>, %i: index, %at: vector<8xindex>, %mask: vector<8xi1>) {
  %one = tir.load %a[%i, 3] : f32
  %row = tir.load %a[0, %i * 8 + lane] : vector<8xf32>
  %gathered = tir.masked_load %a[%at, lane] where %mask : vector<8xf32>
  tir.store %one, %a[%i, 4]
  tir.store %row, %a[1, lane * 2]
  tir.masked_store %gathered, %a[2, lane] where %mask
  func.return
}

// CHECK-LABEL: func.func @values(
// CHECK-NEXT: %less = tir.cmp lt %x, %x : i1
// CHECK-NEXT: %below = tir.cmp ult %byte, %byte : i1
// CHECK-NEXT: %float = tir.cast unsigned %byte : i8 to f32
// CHECK-NEXT: %picked = tir.select %less, %x, %float : f32
// CHECK-NEXT: %wide = tir.broadcast %x : vector<4xf32>
// CHECK-NEXT: %sum = tir.muladd %wide, %wide, %wide : vector<4xf32>
// CHECK-NEXT: %whole = tir.cast %sum : vector<4xf32> to vector<4xi32>
func.func @values(%x: f32, %byte: i8) {
  %less = tir.cmp lt %x, %x : i1
  %below = tir.cmp ult %byte, %byte : i1
  %float = tir.cast unsigned %byte : i8 to f32
  %picked = tir.select %less, %x, %float : f32
  %wide = tir.broadcast %x : vector<4xf32>
  %sum = tir.muladd %wide, %wide, %wide : vector<4xf32>
  %whole = tir.cast %sum : vector<4xf32> to vector<4xi32>
  func.return
}

// CHECK-LABEL: func.func @index_expressions(
// CHECK-NEXT: %linear = tir.index %i * 4 - %j + 1 : index
// CHECK-NEXT: %quotient = tir.index (%i + 1) floordiv 4 : index
// CHECK-NEXT: %remainder = tir.index %i mod 3 : index
// CHECK-NEXT: %least = tir.index min(%i, %j) : index
// CHECK-NEXT: %most = tir.index max(%i, %j) : index
// CHECK-NEXT: %product = tir.index %i * %j : index
// CHECK-NEXT: %symbolic = tir.index %i floordiv N : index
// CHECK-NEXT: %lanes = tir.index %i + lane : vector<4xindex>
func.func @index_expressions(%i: index, %j: index) {
  %linear = tir.index %i * 4 - %j + 1 : index
  %quotient = tir.index (%i + 1) floordiv 4 : index
  %remainder = tir.index %i mod 3 : index
  %least = tir.index min(%i, %j) : index
  %most = tir.index max(%i, %j) : index
  %product = tir.index %i * %j : index
  %symbolic = tir.index %i floordiv N : index
  %lanes = tir.index %i + lane : vector<4xindex>
  func.return
}

// CHECK-LABEL: func.func @indices_are_normalised(
// CHECK-NEXT: %collected = tir.index %i + 6 : index
// CHECK-NEXT: %floored = tir.index -4 : index
// CHECK-NEXT: %positive = tir.index 1 : index
// CHECK-NEXT: %folded = tir.index 3 : index
func.func @indices_are_normalised(%i: index) {
  %collected = tir.index 2 * (%i + 3) - %i : index
  %floored = tir.index (-7) floordiv 2 : index
  %positive = tir.index (-7) mod 4 : index
  %folded = tir.index max(2, min(5, 3)) : index
  func.return
}

// CHECK-LABEL: func.func @tests(
// CHECK-NEXT: %inside = tir.test %i >= 1 and %i < 57 : i1
// CHECK-NEXT: %same = tir.test %i >= 1 and %i < 57 : i1
// CHECK-NEXT: %mask = tir.test %i + lane < 10 : vector<4xi1>
func.func @tests(%i: index) {
  %inside = tir.test %i >= 1 and %i < 57 : i1
  %same = tir.test %i > 0 and %i <= 56 : i1
  %mask = tir.test %i + lane < 10 : vector<4xi1>
  func.return
}

func.func private @task(%begin: index, %end: index, %scratch: !tir.buffer<0xui8>, %a: !tir.buffer<8xf32>) {
  func.return
}

// CHECK-LABEL: func.func @launch(
// CHECK-NEXT: tir.launch @task(%a) from %first to %last
func.func @launch(%a: !tir.buffer<8xf32>, %first: index, %last: index) {
  tir.launch @task(%a) from %first to %last
  func.return
}

// CHECK-LABEL: tir.llvm interface "{}" {
// CHECK-NEXT: "define void @f() {"
// CHECK-NEXT: " ret void"
// CHECK-NEXT: "}"
// CHECK-NEXT: }
tir.llvm interface "{}" {
  "define void @f() {"
  "  ret void"
  "}"
}

relay.prepare {
  %w = relay.weight "fc.w" : !relay.tensor<2x3xf32>
  %t = relay.transpose %w axes [1, 0] : !relay.tensor<3x2xf32>
  relay.define_param "fc.t" = %t
}

// CHECK-LABEL: func.func @threads_and_scopes(
// CHECK-NEXT: tir.for %i in 0 to 8 thread "threadIdx.x" {
// CHECK-NEXT: %a = tir.alloc "shared" : !tir.buffer<8xf32>
// CHECK-NEXT: %b = tir.alloc "local" : !tir.buffer<8xf32>
// CHECK-NEXT: }
func.func @threads_and_scopes() {
  tir.for %i in 0 to 8 thread "threadIdx.x" {
    %a = tir.alloc "shared" : !tir.buffer<8xf32>
    %b = tir.alloc "local" : !tir.buffer<8xf32>
  }
  func.return
}

// CHECK-LABEL: func.func @heap(
// CHECK-NEXT: %a = tir.heap_alloc %n * 4 bytes : !tir.buffer<(N)xf32>
// CHECK-NEXT: tir.prefetch %a[%n + 16]
func.func @heap(%n: index) {
  %a = tir.heap_alloc %n * 4 bytes : !tir.buffer<(N)xf32>
  tir.prefetch %a[%n + 16]
  func.return
}

// CHECK-LABEL: func.func @effects(
// CHECK-NEXT: %y = tir.call_extern "cosf"(%x) : f32
// CHECK-NEXT: %w = tir.call_extern "powf"(%v, %v) : vector<4xf32>
// CHECK-NEXT: tir.call_extern "fill"(%a, %x)
// CHECK-NEXT: tir.check %ok "one"
// CHECK-NEXT: tir.check %all "every lane"
func.func @effects(%a: !tir.buffer<8xf32>, %x: f32, %v: vector<4xf32>, %ok: i1, %all: vector<4xi1>) {
  %y = tir.call_extern "cosf"(%x) : f32
  %w = tir.call_extern "powf"(%v, %v) : vector<4xf32>
  tir.call_extern "fill"(%a, %x)
  tir.check %ok "one"
  tir.check %all "every lane"
  func.return
}
