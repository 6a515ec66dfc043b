// RUN: DIAGNOSE | filecheck %s

// CHECK: tir.for: a loop to vectorize needs a constant number of iterations
func.func @f(%n: index) {
  tir.for %i in 0 to %n vectorize {
  }
  func.return
}

// -----

// CHECK: tir.for: a loop to unroll needs a constant number of iterations
func.func @f() {
  tir.for %i in 0 to N unroll {
  }
  func.return
}

// -----

// CHECK: tir.if: each branch must yield (f32)
func.func @f(%c: i1, %x: f32) {
  %y = tir.if %c -> f32 {
    tir.yield %x
  }
  func.return
}

// -----

// CHECK: tir.if: {{.*}}i1
func.func @f(%x: f32) {
  tir.if %x {
  }
  func.return
}

// -----

// CHECK: tir.yield: {{.*}}expects parent op 'tir.if'
func.func @f(%x: f32) {
  tir.for %i in 0 to 2 {
    tir.yield %x
  }
  func.return
}

// -----

// CHECK: tir.launch: there is no function @task
func.func @f(%i: index) {
  tir.launch @task() from %i to %i
  func.return
}

// -----

// CHECK: tir.launch: @task must take two indices, a scratch buffer and the captured values, and return nothing
func.func @f(%i: index) {
  tir.launch @task() from %i to %i
  func.return
}
func.func private @task(%begin: index, %end: index, %scratch: !tir.buffer<0xui8>, %a: !tir.buffer<8xf32>) {
  func.return
}

// -----

// CHECK: tir.alloc: the scope must be one of global, local, shared, warp, stack, {{.*}}, not "heap"
func.func @f() {
  %a = tir.alloc "heap" : !tir.buffer<8xf32>
  func.return
}

// -----

// CHECK: tir.scratch: gives a flat buffer of ui8, not !tir.buffer<8xf32>
func.func @f() {
  %a = tir.scratch : !tir.buffer<8xf32>
  func.return
}

// -----

// CHECK: tir.param: relay.prepare does not define "w"
func.func @f() {
  %a = tir.param "w" : !tir.buffer<8xf32>
  func.return
}

// -----

// CHECK: tir.param: "fc.t" is defined as !relay.tensor<3x2xf32>
func.func @f() {
  %a = tir.param "fc.t" : !tir.buffer<7xf32>
  func.return
}
relay.prepare {
  %w = relay.weight "fc.w" : !relay.tensor<2x3xf32>
  %t = relay.transpose %w axes [1, 0] : !relay.tensor<3x2xf32>
  relay.define_param "fc.t" = %t
}

// -----

// CHECK: tir.view: !tir.buffer<4xf32> at byte 20 does not fit in !tir.buffer<8xf32>
func.func @f(%a: !tir.buffer<8xf32>) {
  %v = tir.view %a at 20 : !tir.buffer<4xf32>
  func.return
}

// -----

// CHECK: tir.view: !tir.buffer<4xf32> at byte -4 does not fit in !tir.buffer<8xf32>
func.func @f(%a: !tir.buffer<8xf32>) {
  %v = tir.view %a at -4 : !tir.buffer<4xf32>
  func.return
}

// -----

// CHECK: tir.load: needs 1 indices, not 2
func.func @f(%a: !tir.buffer<8xf32>) {
  %x = tir.load %a[0, 0] : f32
  func.return
}

// -----

// CHECK: tir.load: only a vector has a lane
func.func @f(%a: !tir.buffer<8xf32>) {
  %x = tir.load %a[lane] : f32
  func.return
}

// -----

// CHECK: tir.load: an index cannot be made of a value of type i32
func.func @f(%a: !tir.buffer<8xf32>, %i: i32) {
  %x = tir.load %a[%i] : f32
  func.return
}

// -----

// CHECK: tir.store: !tir.buffer<8xf32> does not hold f64
func.func @f(%a: !tir.buffer<8xf32>, %x: f64) {
  tir.store %x, %a[0]
  func.return
}

// -----

// CHECK: tir.masked_load: needs a vector, and a mask of as many i1 lanes
func.func @f(%a: !tir.buffer<8xf32>, %m: vector<4xi1>) {
  %x = tir.masked_load %a[lane] where %m : vector<8xf32>
  func.return
}

// -----

// CHECK: tir.masked_store: needs a vector, and a mask of as many i1 lanes
func.func @f(%a: !tir.buffer<8xf32>, %x: f32, %m: i1) {
  tir.masked_store %x, %a[0] where %m
  func.return
}

// -----

// CHECK: tir.index: gives an index, not i64
func.func @f() {
  %i = tir.index 1 : i64
  func.return
}

// -----

// CHECK: the divisor must be positive
// CHECK-NEXT: %j = tir.index %i mod 0
func.func @f(%i: index) {
  %j = tir.index %i mod 0 : index
  func.return
}

// -----

// CHECK: expected an index expression
// CHECK-NEXT: %j = tir.index %i +
func.func @f(%i: index) {
  %j = tir.index %i + : index
  func.return
}

// -----

// CHECK: tir.test: needs at least one comparison, and gives i1
func.func @f(%i: index) {
  %c = tir.test %i < 4 : i32
  func.return
}

// -----

// CHECK: expected one of <, <=, >, >=
// CHECK-NEXT: %c = tir.test %i : i1
func.func @f(%i: index) {
  %c = tir.test %i : i1
  func.return
}

// -----

// CHECK: tir.cmp: cannot compare f32 by 'ult'
func.func @f(%x: f32) {
  %c = tir.cmp ult %x, %x : i1
  func.return
}

// -----

// CHECK: tir.cmp: operands and result must have the same number of lanes
func.func @f(%x: vector<4xf32>) {
  %c = tir.cmp lt %x, %x : i1
  func.return
}

// -----

// CHECK: tir.select: the condition must be i1, not f32
func.func @f(%x: f32) {
  %y = tir.select %x, %x, %x : f32
  func.return
}

// -----

// CHECK: tir.cast: cannot give i1; compare with zero instead
func.func @f(%x: f32) {
  %y = tir.cast %x : f32 to i1
  func.return
}

// -----

// CHECK: tir.cast: ui8 is neither a signless scalar nor a vector of them
func.func @f(%x: f32) {
  %y = tir.cast %x : f32 to ui8
  func.return
}

// -----

// CHECK: tir.muladd: takes floats, not i32
func.func @f(%x: i32) {
  %y = tir.muladd %x, %x, %x : i32
  func.return
}

// -----

// CHECK: tir.broadcast: vector<2x2xf32> is neither a signless scalar nor a vector of them
func.func @f(%x: f32) {
  %y = tir.broadcast %x : vector<2x2xf32>
  func.return
}

// -----

// CHECK: tir.llvm: {{.*}}expects parent op 'builtin.module'
func.func @f() {
  tir.llvm interface "{}" {
  }
  func.return
}

// -----

// CHECK: tir.store: parameter "w" is read-only
func.func @writes_a_parameter(%v: f32) {
  %w = tir.param "w" : !tir.buffer<4xf32>
  %part = tir.view %w at 8 : !tir.buffer<2xf32>
  tir.store %v, %part[0]
  func.return
}

// -----

// CHECK: tir.call_extern: gives at most one result, and on vectors takes and gives only vectors
func.func @f(%x: f32) {
  %y = tir.call_extern "cosf"(%x) : vector<4xf32>
  func.return
}

// -----

// CHECK: tir.call_extern: !relay.tensor<4xf32> is neither a signless scalar nor a vector of them
func.func @f(%x: !relay.tensor<4xf32>) {
  tir.call_extern "f"(%x)
  func.return
}

// -----

// CHECK: tir.check: the condition must be i1, not i32
func.func @f(%x: i32) {
  tir.check %x "wrong"
  func.return
}

// -----

// CHECK: tir.heap_alloc: {{.*}}f32 should be of base attribute tir.buffer
func.func @f() {
  %a = tir.heap_alloc 4 bytes : f32
  func.return
}

// -----

// CHECK: tir.prefetch: needs 2 indices, not 1
func.func @f(%a: !tir.buffer<4x4xf32>) {
  tir.prefetch %a[0]
  func.return
}

// -----

// CHECK: tir.static: needs a fixed size
func.func @f(%x: !tir.buffer<4096xi8>) {
  %b = tir.static : !tir.buffer<(n)xi8>
  func.return
}

// -----

// CHECK: tir.callback: there is no function @g
func.func @f(%x: !tir.buffer<4096xi8>) {
  %f = tir.callback @g
  func.return
}

// -----

// CHECK: @f runs outside the pool, so it cannot func.call
func.func @f(%x: !tir.buffer<4096xi8>) {
  %f = tir.callback @f
  func.call @f(%x) : (!tir.buffer<4096xi8>) -> ()
  func.return
}
