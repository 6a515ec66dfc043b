// RUN: stepwell-opt %s -p emit-llvm | filecheck %s --check-prefix=OP
// RUN: stepwell-opt %s -p emit-llvm -t llvm-ir | filecheck %s

// OP: builtin.module
// OP-NEXT: tir.llvm interface
// OP-SAME: haswell
// OP-SAME: inputs{{.*}}x{{.*}}[8]{{.*}}float32
// OP-SAME: workspace{{[^,]*}}: 64,
// OP-SAME: failures{{.*}}out of memory{{.*}}one{{.*}}every lane
// OP: define internal void
// OP-NOT: func.func

// CHECK: target triple = "x86_64-{{.*}}linux-gnu"

builtin.module attributes {stepwell.target = "llvm -mtriple=x86_64-linux-gnu -mcpu=haswell"} {
  // CHECK-LABEL: define internal void @{{.*}}tir.vectors
  // CHECK-SAME: ptr noalias
  // CHECK: load <8 x float>, ptr {{.*}}, align 4
  // CHECK: call <8 x float> @{{.*}}llvm.fmuladd.v8f32
  // CHECK: store <8 x float>
  func.func private @vectors(%a: !tir.buffer<64xf32>) {
    %e = tir.load %a[lane] : vector<8xf32>
    %r = tir.muladd %e, %e, %e : vector<8xf32>
    tir.store %r, %a[lane + 8]
    func.return
  }

  // CHECK-LABEL: define internal void @{{.*}}tir.masks
  // CHECK: llvm.masked.load
  // CHECK: llvm.masked.gather
  // CHECK: llvm.masked.store
  // CHECK: llvm.masked.scatter
  func.func private @masks(%a: !tir.buffer<64xf32>, %at: vector<8xindex>) {
    %m = tir.test lane < 5 : vector<8xi1>
    %e = tir.masked_load %a[lane] where %m : vector<8xf32>
    %g = tir.load %a[%at] : vector<8xf32>
    tir.masked_store %g, %a[lane] where %m
    tir.store %e, %a[%at]
    func.return
  }

  // CHECK-LABEL: define internal void @{{.*}}tir.signs
  // CHECK: icmp ult i8
  // CHECK: fcmp une float
  // CHECK: zext i8
  // CHECK: llvm.fptosi.sat
  func.func private @signs(%x: f32, %b: i8) {
    %less = tir.cmp ult %b, %b : i1
    %nan = tir.cmp ne %x, %x : i1
    %wide = tir.cast unsigned %b : i8 to i32
    %whole = tir.cast %x : f32 to i32
    func.return
  }

  // A bool takes a byte in memory.
  // CHECK-LABEL: define internal void @{{.*}}tir.booleans
  // CHECK: load i8
  // CHECK: trunc i8
  // CHECK: zext i1
  // CHECK: store i8
  func.func private @booleans(%a: !tir.buffer<2xi1>) {
    %e = tir.load %a[0] : i1
    tir.store %e, %a[1]
    func.return
  }

  // The memory is reserved once, outside the loop.
  // CHECK-LABEL: define internal void @{{.*}}tir.stack
  // CHECK: alloca [4 x float]
  // CHECK: phi i64
  // CHECK: br i1 {{.*}} !llvm.loop
  func.func private @stack(%v: f32) {
    tir.for %i in 0 to 4 unroll {
      %a = tir.alloc "stack" : !tir.buffer<4xf32>
      tir.store %v, %a[%i]
    }
    func.return
  }

  // The rest of the block runs only if there is memory, and frees it.
  // CHECK-LABEL: define internal void @{{.*}}tir.heap
  // CHECK: %[[MEMORY:[^ ,:]+]] = call ptr @"aligned_alloc"(i64 64,
  // CHECK-NEXT: icmp eq ptr %[[MEMORY]], null
  // CHECK: call void @"stepwell_pool_fail"(ptr %"pool", i32 1)
  // CHECK-NEXT: br label
  // CHECK: store float
  // CHECK-NEXT: call void @"free"(ptr %[[MEMORY]])
  func.func private @heap(%n: index, %v: f32) {
    %a = tir.heap_alloc %n * 4 bytes : !tir.buffer<(N)xf32>
    tir.store %v, %a[0]
    func.return
  }

  // Each message has a status of its own.
  // CHECK-LABEL: define internal void @{{.*}}tir.checks
  // CHECK: xor i1 %"ok", -1
  // CHECK: call void @"stepwell_pool_fail"(ptr %"pool", i32 2)
  // CHECK: llvm.vector.reduce.and{{.*}}(<4 x i1> %"all")
  // CHECK: call void @"stepwell_pool_fail"(ptr %"pool", i32 3)
  func.func private @checks(%ok: i1, %all: vector<4xi1>) {
    tir.check %ok "one"
    tir.check %all "every lane"
    func.return
  }

  // CHECK-LABEL: define internal void @{{.*}}tir.foreign
  // CHECK: call void @"fill"(ptr %"a", float %"x")
  // CHECK: %[[FIRST:[^ ,:]+]] = extractelement <2 x float> %"v", i32 0
  // CHECK-NEXT: call float @"cosf"(float %[[FIRST]])
  // CHECK: %[[SECOND:[^ ,:]+]] = extractelement <2 x float> %"v", i32 1
  // CHECK-NEXT: call float @"cosf"(float %[[SECOND]])
  func.func private @foreign(%a: !tir.buffer<8xf32>, %x: f32, %v: vector<2xf32>) {
    tir.call_extern "fill"(%a, %x)
    %w = tir.call_extern "cosf"(%v) : vector<2xf32>
    func.return
  }

  // The address may be out of bounds, so it is not `inbounds`.
  // CHECK-LABEL: define internal void @{{.*}}tir.prefetch
  // CHECK: %[[ADDRESS:[^ ,:]+]] = getelementptr float, ptr %"a", i64 64
  // CHECK-NEXT: llvm.prefetch{{.*}}(ptr %[[ADDRESS]],
  func.func private @prefetch(%a: !tir.buffer<8xf32>) {
    tir.prefetch %a[64]
    func.return
  }

  func.func private @task(%begin: index, %end: index, %scratch: !tir.buffer<0xui8>, %a: !tir.buffer<8xf32>) {
    func.return
  }

  // CHECK-LABEL: define internal void @{{.*}}tir.main
  // CHECK: call void @{{.*}}stepwell_pool_launch{{.*}}tir.task.unpack
  func.func @main(%x: !tir.buffer<8xf32>, %y: !tir.buffer<8xf32>, %params: !tir.buffer<0xui8>, %workspace: !tir.buffer<64xui8>) attributes {stepwell.inputs = ["x"], stepwell.outputs = ["y"], stepwell.params = {}} {
    %first = tir.index 0 : index
    %last = tir.index 8 : index
    tir.launch @task(%y) from %first to %last
    func.return
  }
}

// CHECK-LABEL: define i32 @{{.*}}stepwell_run
// CHECK: call void @{{.*}}tir.main
// CHECK-NEXT: %[[STATUS:[^ ,:]+]] = call i32 @{{.*}}stepwell_pool_finish
// CHECK-NEXT: ret i32 %[[STATUS]]
// CHECK: llvm.loop.unroll.full
