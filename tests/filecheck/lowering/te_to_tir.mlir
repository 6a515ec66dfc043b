// RUN: stepwell-opt %s -p te-to-tir | filecheck %s

// CHECK-LABEL: func.func private @unscheduled(
// CHECK-SAME: %[[X:[^ ,:]+]]: !tir.buffer<4x6xf32>, %[[Y:[^ ,:]+]]: !tir.buffer<4x6xf32>) {
// CHECK-NEXT: %[[A:[^ ,:]+]] = tir.alloc : !tir.buffer<4x6xf32>
// CHECK-NEXT: tir.for %[[I:[^ ,:]+]] in 0 to 4 {
// CHECK-NEXT: tir.for %[[J:[^ ,:]+]] in 0 to 6 {
// CHECK-NEXT: tir.load %[[X]][%[[I]], %[[J]]]
// CHECK: tir.store %{{[^ ,]+}}, %[[A]][%[[I]], %[[J]]]
// CHECK: tir.load %[[A]][
// CHECK: tir.store %{{[^ ,]+}}, %[[Y]][
func.func private @unscheduled(%x: !relay.tensor<4x6xf32>) -> !relay.tensor<4x6xf32> {
  %a = te.compute (%i, %j) -> !relay.tensor<4x6xf32> {
    %e = te.read %x[%i, %j] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  %y = te.compute (%i, %j) -> !relay.tensor<4x6xf32> {
    %e = te.read %a[%i, %j] : f32
    %f = math.log %e : f32
    te.yield %f
  }
  func.return %y : !relay.tensor<4x6xf32>
}

// CHECK-LABEL: func.func private @reordered_and_marked(
// CHECK-NEXT: tir.for %[[O:[^ ,:]+]] in 0 to 2 parallel {
// CHECK-NEXT: tir.for %[[I:[^ ,:]+]] in 0 to 4 unroll {
// CHECK-NEXT: tir.for %[[J:[^ ,:]+]] in 0 to 3 vectorize {
// CHECK-NEXT: tir.load %{{[^ ,]+}}[%[[I]], %[[O]] * 3 + %[[J]]]
func.func private @reordered_and_marked(%x: !relay.tensor<4x6xf32>) -> !relay.tensor<4x6xf32> {
  %y = te.compute (%i, %j) -> !relay.tensor<4x6xf32> {
    %e = te.read %x[%i, %j] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  te.schedule {
    %m, %n = te.axes %y
    %outer, %inner = te.split %n into 2
    te.reorder %outer, %m
    te.parallel %outer
    te.unroll %m
    te.vectorize %inner
  }
  func.return %y : !relay.tensor<4x6xf32>
}

// CHECK-LABEL: func.func private @fused(
// CHECK-NEXT: tir.for %[[F:[^ ,:]+]] in 0 to 24 {
// CHECK-NEXT: tir.load %{{[^ ,]+}}[%[[F]] floordiv 6, %[[F]] mod 6]
func.func private @fused(%x: !relay.tensor<4x6xf32>) -> !relay.tensor<4x6xf32> {
  %y = te.compute (%i, %j) -> !relay.tensor<4x6xf32> {
    %e = te.read %x[%i, %j] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  te.schedule {
    %m, %n = te.axes %y
    %all = te.fuse %m, %n
  }
  func.return %y : !relay.tensor<4x6xf32>
}

// CHECK-LABEL: func.func private @split_does_not_divide(
// CHECK-NEXT: tir.for %[[O:[^ ,:]+]] in 0 to 3 {
// CHECK-NEXT: tir.for %[[I:[^ ,:]+]] in 0 to 4 {
// CHECK-NEXT: %[[INSIDE:[^ ,:]+]] = tir.test %[[O]] * 4 + %[[I]] < 10
// CHECK-NEXT: tir.if %[[INSIDE]] {
// CHECK-NEXT: tir.load
func.func private @split_does_not_divide(%x: !relay.tensor<10xf32>) -> !relay.tensor<10xf32> {
  %y = te.compute (%i) -> !relay.tensor<10xf32> {
    %e = te.read %x[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  te.schedule {
    %n = te.axes %y
    %outer, %inner = te.split %n by 4
  }
  func.return %y : !relay.tensor<10xf32>
}

// Four outputs need six inputs, which are indexed from the tile's origin.
// CHECK-LABEL: func.func private @halo(
// CHECK-SAME: %[[X:[^ ,:]+]]:
// CHECK-NEXT: tir.for %[[O:[^ ,:]+]] in 0 to 4 {
// CHECK-NEXT: %[[A:[^ ,:]+]] = tir.alloc : !tir.buffer<6xf32>
// CHECK-NEXT: tir.for %[[P:[^ ,:]+]] in 0 to 6 {
// CHECK-NEXT: tir.load %[[X]][{{.*}}%[[O]] * 4
// CHECK: tir.store %{{[^ ,]+}}, %[[A]][%[[P]]]
// CHECK: tir.for %[[I:[^ ,:]+]] in 0 to 4 {
// CHECK-NEXT: tir.load %[[A]][%[[I]]]
// CHECK-NEXT: tir.load %[[A]][%[[I]] + 2]
func.func private @halo(%x: !relay.tensor<18xf32>) -> !relay.tensor<16xf32> {
  %a = te.compute (%i) -> !relay.tensor<18xf32> {
    %e = te.read %x[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  %y = te.compute (%i) -> !relay.tensor<16xf32> {
    %l = te.read %a[%i] : f32
    %r = te.read %a[%i + 2] : f32
    %s = arith.addf %l, %r : f32
    te.yield %s
  }
  te.schedule {
    %n = te.axes %y
    %outer, %inner = te.split %n by 4
    te.compute_at %a, %outer
  }
  func.return %y : !relay.tensor<16xf32>
}

// The last tile must not read beyond the input.
// CHECK-LABEL: func.func private @halo_past_the_end(
// CHECK: tir.alloc : !tir.buffer<6xf32>
// CHECK-NEXT: tir.for %{{[^ ,]+}} in 0 to 6 {
// CHECK-NEXT: %[[INSIDE:[^ ,:]+]] = tir.test {{.*}} < 12
// CHECK-NEXT: tir.if %[[INSIDE]] {
// CHECK-NEXT: tir.load
func.func private @halo_past_the_end(%x: !relay.tensor<12xf32>) -> !relay.tensor<10xf32> {
  %a = te.compute (%i) -> !relay.tensor<12xf32> {
    %e = te.read %x[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  %y = te.compute (%i) -> !relay.tensor<10xf32> {
    %l = te.read %a[%i] : f32
    %r = te.read %a[%i + 2] : f32
    %s = arith.addf %l, %r : f32
    te.yield %s
  }
  te.schedule {
    %n = te.axes %y
    %outer, %inner = te.split %n by 4
    te.compute_at %a, %outer
  }
  func.return %y : !relay.tensor<10xf32>
}

// CHECK-LABEL: func.func private @at_the_innermost_loop(
// CHECK-NEXT: tir.for
// CHECK-NEXT: tir.for
// CHECK-NEXT: tir.alloc : !tir.buffer<3xf32>
func.func private @at_the_innermost_loop(%x: !relay.tensor<18xf32>) -> !relay.tensor<16xf32> {
  %a = te.compute (%i) -> !relay.tensor<18xf32> {
    %e = te.read %x[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  %y = te.compute (%i) -> !relay.tensor<16xf32> {
    %l = te.read %a[%i] : f32
    %r = te.read %a[%i + 2] : f32
    %s = arith.addf %l, %r : f32
    te.yield %s
  }
  te.schedule {
    %n = te.axes %y
    %outer, %inner = te.split %n by 4
    te.compute_at %a, %inner
  }
  func.return %y : !relay.tensor<16xf32>
}

// CHECK-LABEL: func.func private @at_a_fused_loop(
// CHECK-NEXT: tir.for %[[F:[^ ,:]+]] in 0 to 8 {
// CHECK-NEXT: tir.alloc : !tir.buffer<1x3xf32>
// CHECK-NEXT: tir.for %{{[^ ,]+}} in 0 to 3 {
// CHECK-NEXT: tir.load %{{[^ ,]+}}[%[[F]] floordiv 2,
func.func private @at_a_fused_loop(%x: !relay.tensor<4x6xf32>) -> !relay.tensor<4x6xf32> {
  %a = te.compute (%i, %j) -> !relay.tensor<4x6xf32> {
    %e = te.read %x[%i, %j] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  %y = te.compute (%i, %j) -> !relay.tensor<4x6xf32> {
    %e = te.read %a[%i, %j] : f32
    %f = math.log %e : f32
    te.yield %f
  }
  te.schedule {
    %m, %n = te.axes %y
    %outer, %inner = te.split %n by 3
    %tiles = te.fuse %m, %outer
    te.compute_at %a, %tiles
  }
  func.return %y : !relay.tensor<4x6xf32>
}

// Four consecutive elements may wrap into the next row, so both rows are needed whole.
// CHECK-LABEL: func.func private @tile_straddles_rows(
// CHECK-NEXT: tir.for %{{[^ ,]+}} in 0 to 6 {
// CHECK-NEXT: tir.alloc : !tir.buffer<2x6xf32>
func.func private @tile_straddles_rows(%x: !relay.tensor<4x6xf32>) -> !relay.tensor<4x6xf32> {
  %a = te.compute (%i, %j) -> !relay.tensor<4x6xf32> {
    %e = te.read %x[%i, %j] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  %y = te.compute (%i, %j) -> !relay.tensor<4x6xf32> {
    %e = te.read %a[%i, %j] : f32
    %f = math.log %e : f32
    te.yield %f
  }
  te.schedule {
    %m, %n = te.axes %y
    %all = te.fuse %m, %n
    %outer, %inner = te.split %all by 4
    te.compute_at %a, %outer
  }
  func.return %y : !relay.tensor<4x6xf32>
}

// CHECK-LABEL: func.func private @index_from_data(
// CHECK-NEXT: tir.for
// CHECK-NEXT: tir.alloc : !tir.buffer<8xf32>
func.func private @index_from_data(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %a = te.compute (%i) -> !relay.tensor<8xf32> {
    %e = te.read %x[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  %y = te.compute (%i) -> !relay.tensor<8xf32> {
    %e = te.read %x[%i] : f32
    %at = tir.cast %e : f32 to index
    %f = te.read %a[%at] : f32
    te.yield %f
  }
  te.schedule {
    %n = te.axes %y
    %outer, %inner = te.split %n by 4
    te.compute_at %a, %outer
  }
  func.return %y : !relay.tensor<8xf32>
}

// CHECK-LABEL: func.func private @symbolic(
// CHECK-NEXT: tir.for %{{[^ ,]+}} in 0 to (N + 3) floordiv 4 {
// CHECK-NEXT: tir.alloc : !tir.buffer<6xf32>
// CHECK: tir.test {{.*}}N
// CHECK: math.exp
// CHECK: tir.test {{.*}}N
// CHECK: arith.addf
func.func private @symbolic(%x: !relay.tensor<(N + 2)xf32>) -> !relay.tensor<(N)xf32> {
  %a = te.compute (%i) -> !relay.tensor<(N + 2)xf32> {
    %e = te.read %x[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  %y = te.compute (%i) -> !relay.tensor<(N)xf32> {
    %l = te.read %a[%i] : f32
    %r = te.read %a[%i + 2] : f32
    %s = arith.addf %l, %r : f32
    te.yield %s
  }
  te.schedule {
    %n = te.axes %y
    %outer, %inner = te.split %n by 4
    te.compute_at %a, %outer
  }
  func.return %y : !relay.tensor<(N)xf32>
}

// CHECK-LABEL: func.func private @reduction(
// CHECK-SAME: %[[X:[^ ,:]+]]: !tir.buffer<4x6xf32>, %[[Y:[^ ,:]+]]:
// CHECK-NEXT: tir.for %[[I:[^ ,:]+]] in 0 to 4 {
// CHECK-NEXT: %[[ZERO:[^ ,:]+]] = arith.constant 0.0
// CHECK-NEXT: tir.store %[[ZERO]], %[[Y]][%[[I]]]
// CHECK-NEXT: tir.for %[[K:[^ ,:]+]] in 0 to 6 {
// CHECK-NEXT: %[[NEW:[^ ,:]+]] = tir.load %[[X]][%[[I]], %[[K]]]
// CHECK-NEXT: %[[OLD:[^ ,:]+]] = tir.load %[[Y]][%[[I]]]
// CHECK-NEXT: %[[SUM:[^ ,:]+]] = arith.addf %[[OLD]], %[[NEW]]
// CHECK-NEXT: tir.store %[[SUM]], %[[Y]][%[[I]]]
func.func private @reduction(%x: !relay.tensor<4x6xf32>) -> !relay.tensor<4xf32> {
  %y = te.compute (%i) reduce (%k < 6) -> !relay.tensor<4xf32> {
    %e = te.read %x[%i, %k] : f32
    te.yield %e
  } from (0.0 : f32) combine (%old, %new) {
    %s = arith.addf %old, %new : f32
    te.yield %s
  }
  func.return %y : !relay.tensor<4xf32>
}

// Initialisation gets a loop of its own, free of the reduced loop's guard.
// CHECK-LABEL: func.func private @reduced_loop_outermost(
// CHECK-NEXT: tir.for %{{[^ ,]+}} in 0 to 4 {
// CHECK-NEXT: arith.constant
// CHECK-NEXT: tir.store
// CHECK-NEXT: }
// CHECK-NEXT: tir.for %[[O:[^ ,:]+]] in 0 to 2 {
// CHECK-NEXT: tir.for %[[I:[^ ,:]+]] in 0 to 4 {
// CHECK-NEXT: tir.test %[[O]] * 4 + %[[I]] < 6
func.func private @reduced_loop_outermost(%x: !relay.tensor<4x6xf32>) -> !relay.tensor<4xf32> {
  %y = te.compute (%i) reduce (%k < 6) -> !relay.tensor<4xf32> {
    %e = te.read %x[%i, %k] : f32
    te.yield %e
  } from (0.0 : f32) combine (%old, %new) {
    %s = arith.addf %old, %new : f32
    te.yield %s
  }
  te.schedule {
    %m, %n = te.axes %y
    %outer, %inner = te.split %n by 4
    te.reorder %outer, %inner, %m
  }
  func.return %y : !relay.tensor<4xf32>
}

// Both accumulators are read before either is written.
// CHECK-LABEL: func.func private @tuple_reducer(
// CHECK-SAME: %[[WHERE:[^ ,:]+]]: !tir.buffer<4xi64>
// CHECK-NEXT: %[[BEST:[^ ,:]+]] = tir.alloc : !tir.buffer<4xf32>
// CHECK: %[[NONE:[^ ,:]+]] = arith.constant -1 : i64
// CHECK: tir.store %[[NONE]], %[[WHERE]][
// CHECK: %[[OLD:[^ ,:]+]] = tir.load %[[BEST]][
// CHECK-NEXT: %[[OLD_AT:[^ ,:]+]] = tir.load %[[WHERE]][
// CHECK: %[[MAX:[^ ,:]+]] = tir.select %{{[^ ,]+}}, %{{[^ ,]+}}, %[[OLD]] :
// CHECK-NEXT: %[[AT:[^ ,:]+]] = tir.select %{{[^ ,]+}}, %{{[^ ,]+}}, %[[OLD_AT]] :
// CHECK-NEXT: tir.store %[[MAX]], %[[BEST]][
// CHECK-NEXT: tir.store %[[AT]], %[[WHERE]][
func.func private @tuple_reducer(%x: !relay.tensor<4x8xf32>) -> !relay.tensor<4xi64> {
  %best, %where = te.compute (%i) reduce (%k < 8) -> !relay.tensor<4xf32>, !relay.tensor<4xi64> {
    %value = te.read %x[%i, %k] : f32
    %position = tir.cast %k : index to i64
    te.yield %value, %position
  } from (0.0 : f32, -1 : i64) combine (%old, %old.at, %new, %new.at) {
    %wins = tir.cmp lt %old, %new : i1
    %max = tir.select %wins, %new, %old : f32
    %at = tir.select %wins, %new.at, %old.at : i64
    te.yield %max, %at
  }
  func.return %where : !relay.tensor<4xi64>
}

// The last kernel writes straight into the caller's buffer, through a view.
// CHECK-LABEL: func.func @planned_graph(
// CHECK-SAME: %[[X:[^ ,:]+]]: !tir.buffer<4x6xf32>, %[[Y:[^ ,:]+]]: !tir.buffer<24xf32>)
// CHECK-SAME: stepwell.inputs = ["input_0"], stepwell.outputs = ["output_0"]
// CHECK-NEXT: %[[ARENA:[^ ,:]+]] = tir.alloc : !tir.buffer<224xui8>
// CHECK-NEXT: %[[A:[^ ,:]+]] = tir.view %[[ARENA]] at 128
// CHECK-NEXT: func.call @fused(%[[X]], %[[A]])
// CHECK-NEXT: %[[B:[^ ,:]+]] = tir.alloc : !tir.buffer<4x6xf32>
// CHECK-NEXT: func.call @fused(%[[A]], %[[B]])
// CHECK-NEXT: %[[C:[^ ,:]+]] = tir.view %[[Y]] : !tir.buffer<4x6xf32>
// CHECK-NEXT: func.call @fused(%[[B]], %[[C]])
func.func @planned_graph(%x: !relay.tensor<4x6xf32>) -> !relay.tensor<24xf32> {
  %a = relay.call @fused(%x) at [128] : !relay.tensor<4x6xf32>
  %b = relay.call @fused(%a) : !relay.tensor<4x6xf32>
  %c = relay.call @fused(%b) at [-1] : !relay.tensor<4x6xf32>
  %y = relay.reshape %c : !relay.tensor<24xf32>
  func.return %y : !relay.tensor<24xf32>
}

// Init, update and state all live in the result.
// CHECK-LABEL: func.func private @scan(
// CHECK-SAME: %[[X:[^ ,:]+]]: !tir.buffer<{{[^>]+}}>, %[[Y:[^ ,:]+]]: !tir.buffer
// CHECK-NOT: tir.alloc
// CHECK: tir.store %{{[^ ,]+}}, %[[Y]][0]
// CHECK-NEXT: tir.for %[[T:[^ ,:]+]] in 0 to 7 {
// CHECK-NEXT: tir.load %[[Y]][%[[T]]]
// CHECK-NEXT: tir.load %[[X]][%[[T]] + 1]
// CHECK: tir.store %{{[^ ,]+}}, %[[Y]][%[[T]] + 1]
func.func private @scan(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %earlier = te.state : !relay.tensor<8xf32>
  %first = te.compute (%s) -> !relay.tensor<1xf32> {
    %start = te.read %x[0] : f32
    te.yield %start
  }
  %next = te.compute (%t) -> !relay.tensor<8xf32> {
    %before = te.read %earlier[%t - 1] : f32
    %term = te.read %x[%t] : f32
    %sum = arith.addf %before, %term : f32
    te.yield %sum
  }
  %y = te.scan init (%first) update (%next) state (%earlier)
  func.return %y : !relay.tensor<8xf32>
}

// CHECK-LABEL: func.func private @extern(
// CHECK-SAME: %[[X:[^ ,:]+]]: !tir.buffer<{{[^>]+}}>, %[[Y:[^ ,:]+]]: !tir.buffer
// CHECK-NEXT: %[[A:[^ ,:]+]] = tir.alloc : !tir.buffer<8xf32>
// CHECK-NEXT: tir.call_extern "sort"(%[[X]], %[[A]])
// CHECK: tir.load %[[A]][
func.func private @extern(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %a = te.extern (%x) -> !relay.tensor<8xf32> {
  ^bb0(%in: !tir.buffer<8xf32>, %out: !tir.buffer<8xf32>):
    tir.call_extern "sort"(%in, %out)
  }
  %y = te.compute (%n) -> !relay.tensor<8xf32> {
    %y.e = te.read %a[%n] : f32
    te.yield %y.e
  }
  func.return %y : !relay.tensor<8xf32>
}

// CHECK-LABEL: func.func private @tensorize(
// CHECK-SAME: %[[X:[^ ,:]+]]: !tir.buffer<{{[^>]+}}>, %[[Y:[^ ,:]+]]: !tir.buffer
// CHECK-NEXT: tir.for %[[I:[^ ,:]+]] in 0 to 2 {
// CHECK-NEXT: %[[FROM:[^ ,:]+]] = tir.view %[[X]] at %[[I]] * 16 : !tir.buffer<4xf32>
// CHECK-NEXT: %[[TO:[^ ,:]+]] = tir.view %[[Y]] at %[[I]] * 16 : !tir.buffer<4xf32>
// CHECK-NEXT: tir.call_extern "move"(%[[FROM]], %[[TO]])
// CHECK-NEXT: }
func.func private @tensorize(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %y = te.compute (%n) -> !relay.tensor<8xf32> {
    %y.e = te.read %x[%n] : f32
    te.yield %y.e
  }
  te.schedule {
    %move = te.intrinsic "move" strides [[1], [1]] {
    ^bb0(%source: !relay.tensor<4xf32>):
      %moved = te.compute (%l) -> !relay.tensor<4xf32> {
        %moved.e = te.read %source[%l] : f32
        te.yield %moved.e
      }
    } body {
    ^bb0(%from: !tir.buffer<4xf32>, %to: !tir.buffer<4xf32>):
      tir.call_extern "move"(%from, %to)
    }
    %i = te.axes %y
    %io, %ii = te.split %i by 4
    te.tensorize %ii, %move
  }
  func.return %y : !relay.tensor<8xf32>
}

// Part of the reduction is outside the intrinsic, and the stride `s` matches a row of 8.
// CHECK-LABEL: func.func private @tensorize_part_of_a_reduction(
// CHECK-SAME: %[[X:[^ ,:]+]]: !tir.buffer<{{[^>]+}}>, %[[Y:[^ ,:]+]]: !tir.buffer
// CHECK-NEXT: tir.for %[[I:[^ ,:]+]] in 0 to 4 {
// CHECK-NEXT: %[[CLEARED:[^ ,:]+]] = tir.view %[[Y]] at %[[I]] * 8 : !tir.buffer<2xf32>
// CHECK-NEXT: tir.call_extern "reset"(%[[CLEARED]])
// CHECK-NEXT: tir.for %[[K:[^ ,:]+]] in 0 to 2 {
// CHECK-NEXT: %[[TILE:[^ ,:]+]] = tir.view %[[X]] at %[[I]] * 64 + %[[K]] * 16 : !tir.buffer<12xf32>
// CHECK-NEXT: %[[SUMS:[^ ,:]+]] = tir.view %[[Y]] at %[[I]] * 8 : !tir.buffer<2xf32>
// CHECK-NEXT: tir.call_extern "update"(%[[TILE]], %[[SUMS]])
func.func private @tensorize_part_of_a_reduction(%x: !relay.tensor<8x8xf32>) -> !relay.tensor<8xf32> {
  %y = te.compute (%r) reduce (%c < 8) -> !relay.tensor<8xf32> {
    %e = te.read %x[%r, %c] : f32
    te.yield %e
  } from (0.000000e+00 : f32) combine (%old, %new) {
    %sum = arith.addf %old, %new : f32
    te.yield %sum
  }
  te.schedule {
    %rows = te.intrinsic "rows" strides [[s, 1], [1]] {
    ^bb0(%tile: !relay.tensor<2x4xf32>):
      %sums = te.compute (%p) reduce (%q < 4) -> !relay.tensor<2xf32> {
        %v = te.read %tile[%p, %q] : f32
        te.yield %v
      } from (0.000000e+00 : f32) combine (%so_far, %term) {
        %more = arith.addf %so_far, %term : f32
        te.yield %more
      }
    } body {
    ^bb0(%body.in: !tir.buffer<(s + 4)xf32>, %body.out: !tir.buffer<2xf32>):
      tir.call_extern "body"(%body.in, %body.out)
    } reset {
    ^bb0(%reset.in: !tir.buffer<(s + 4)xf32>, %reset.out: !tir.buffer<2xf32>):
      tir.call_extern "reset"(%reset.out)
    } update {
    ^bb0(%update.in: !tir.buffer<(s + 4)xf32>, %update.out: !tir.buffer<2xf32>):
      tir.call_extern "update"(%update.in, %update.out)
    }
    %i, %k = te.axes %y
    %io, %ii = te.split %i by 2
    %ko, %ki = te.split %k by 4
    te.reorder %ko, %ii
    te.tensorize %ii, %rows
  }
  func.return %y : !relay.tensor<8xf32>
}

// One prefetch for each cache line of a later row.
// CHECK-LABEL: func.func private @prefetch(
// CHECK-SAME: %[[X:[^ ,:]+]]: !tir.buffer<{{[^>]+}}>, %[[Y:[^ ,:]+]]: !tir.buffer
// CHECK-NEXT: tir.for %[[I:[^ ,:]+]] in 0 to 8 {
// CHECK: tir.for %[[LINE:[^ ,:]+]] in 0 to 3 unroll {
// CHECK-NEXT: tir.prefetch %[[X]][%[[I]] + 2, %[[LINE]] * 16]
func.func private @prefetch(%x: !relay.tensor<8x40xf32>) -> !relay.tensor<8xf32> {
  %y = te.compute (%r) reduce (%c < 40) -> !relay.tensor<8xf32> {
    %e = te.read %x[%r, %c] : f32
    te.yield %e
  } from (0.000000e+00 : f32) combine (%old, %new) {
    %sum = arith.addf %old, %new : f32
    te.yield %sum
  }
  te.schedule {
    %i, %k = te.axes %y
    te.prefetch %x, %i offset 2
  }
  func.return %y : !relay.tensor<8xf32>
}

// CHECK-LABEL: func.func private @auto_unroll(
// CHECK-NEXT: tir.for %{{[^ ,]+}} in 0 to 8 {
// CHECK: tir.for %{{[^ ,]+}} in 0 to 2 unroll {
// CHECK-NEXT: tir.for %{{[^ ,]+}} in 0 to 4 unroll {
func.func private @auto_unroll(%x: !relay.tensor<8x8xf32>) -> !relay.tensor<8xf32> {
  %y = te.compute (%r) reduce (%c < 8) -> !relay.tensor<8xf32> {
    %e = te.read %x[%r, %c] : f32
    te.yield %e
  } from (0.000000e+00 : f32) combine (%old, %new) {
    %sum = arith.addf %old, %new : f32
    te.yield %sum
  }
  te.schedule {
    %i, %k = te.axes %y
    %ko, %ki = te.split %k by 4
    te.auto_unroll %i steps 8
  }
  func.return %y : !relay.tensor<8xf32>
}

// CHECK-LABEL: func.func private @bind_and_scope(
// CHECK-NEXT: tir.for %{{[^ ,]+}} in 0 to 2 thread "blockIdx.x" {
// CHECK-NEXT: tir.alloc "shared" : !tir.buffer<4xf32>
func.func private @bind_and_scope(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %a = te.compute (%m) -> !relay.tensor<8xf32> {
    %a.e = te.read %x[%m] : f32
    te.yield %a.e
  }
  %y = te.compute (%n) -> !relay.tensor<8xf32> {
    %y.e = te.read %a[%n] : f32
    te.yield %y.e
  }
  te.schedule {
    %i = te.axes %y
    %io, %ii = te.split %i by 4
    te.bind %io thread "blockIdx.x"
    te.compute_at %a, %io
    te.set_scope %a scope "shared"
  }
  func.return %y : !relay.tensor<8xf32>
}

// CHECK-LABEL: func.func private @store_predicate(
// CHECK-NEXT: tir.for %[[I:[^ ,:]+]] in 0 to 8 {
// CHECK-NEXT: %[[WANTED:[^ ,:]+]] = tir.test %[[I]] < 5
// CHECK-NEXT: tir.if %[[WANTED]] {
// CHECK-NEXT: tir.load
// CHECK-NEXT: tir.store
func.func private @store_predicate(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %y = te.compute (%n) -> !relay.tensor<8xf32> {
    %y.e = te.read %x[%n] : f32
    te.yield %y.e
  }
  te.schedule {
    %i = te.axes %y
    te.store_predicate %y where %i < 5
  }
  func.return %y : !relay.tensor<8xf32>
}

// Four rows read the same weights, so each fetches one of the four lines.
// CHECK-LABEL: func.func private @shared_prefetch(
// CHECK: tir.for %[[ROW:[^ ,:]+]] in 0 to 4 {
// CHECK: tir.for %[[K:[^ ,:]+]] in 0 to 8 {
// CHECK-NEXT: tir.for %{{[^ ,]+}} in 0 to 1 unroll {
// CHECK-NEXT: tir.prefetch %w[%[[K]] + 1, {{.*}}%[[ROW]] mod 4
func.func private @shared_prefetch(%w: !relay.tensor<8x64xf32>) -> !relay.tensor<4xf32> {
  %sum = te.compute (%i) reduce (%k < 8, %l < 64) -> !relay.tensor<4xf32> {
    %v = te.read %w[%k, %l] : f32
    te.yield %v
  } from (0.0 : f32) combine (%a, %b) {
    %c = arith.addf %a, %b : f32
    te.yield %c
  }
  %y = te.compute (%i) -> !relay.tensor<4xf32> {
    %v = te.read %sum[%i] : f32
    te.yield %v
  }
  te.schedule {
    %row = te.axes %y
    %i, %k, %l = te.axes %sum
    te.compute_at %sum, %row
    te.prefetch %w, %k offset 1
  }
  func.return %y : !relay.tensor<4xf32>
}
