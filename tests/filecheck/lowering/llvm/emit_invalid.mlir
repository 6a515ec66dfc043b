// RUN: DIAGNOSE -p emit-llvm | filecheck %s

// CHECK: the module has no public function @main to run
builtin.module attributes {stepwell.target = "llvm -mtriple=x86_64-linux-gnu -mcpu=haswell"} {
  func.func @other() {
    func.return
  }
}

// -----

// CHECK: func.func: has no storage yet; run to-low-tir first
builtin.module attributes {stepwell.target = "llvm -mtriple=x86_64-linux-gnu -mcpu=haswell"} {
  func.func @main() {
    func.return
  }
}

// -----

// CHECK: func.func: stepwell.inputs and stepwell.outputs must together name its arguments
builtin.module attributes {stepwell.target = "llvm -mtriple=x86_64-linux-gnu -mcpu=haswell"} {
  func.func @main(%x: !tir.buffer<8xf32>, %y: !tir.buffer<8xf32>, %params: !tir.buffer<0xui8>, %workspace: !tir.buffer<64xui8>) attributes {stepwell.inputs = [], stepwell.outputs = ["y"], stepwell.params = {}} {
    func.return
  }
}

// -----

// CHECK: func.func: must take only buffers, and then the sizes in them
builtin.module attributes {stepwell.target = "llvm -mtriple=x86_64-linux-gnu -mcpu=haswell"} {
  func.func @main(%x: !tir.buffer<(N)xf32>, %y: !tir.buffer<8xf32>, %params: !tir.buffer<0xui8>, %workspace: !tir.buffer<64xui8>) attributes {stepwell.inputs = ["x"], stepwell.outputs = ["y"], stepwell.params = {}} {
    func.return
  }
}

// -----

// CHECK: tir.alloc: cannot be emitted as LLVM IR; run to-low-tir first
builtin.module attributes {stepwell.target = "llvm -mtriple=x86_64-linux-gnu -mcpu=haswell"} {
  func.func @main(%x: !tir.buffer<8xf32>, %y: !tir.buffer<8xf32>, %params: !tir.buffer<0xui8>, %workspace: !tir.buffer<64xui8>) attributes {stepwell.inputs = ["x"], stepwell.outputs = ["y"], stepwell.params = {}} {
    %t = tir.alloc : !tir.buffer<4xf32>
    func.return
  }
}

// -----

// CHECK: tir.for: cannot be emitted as LLVM IR; run to-low-tir first
builtin.module attributes {stepwell.target = "llvm -mtriple=x86_64-linux-gnu -mcpu=haswell"} {
  func.func @main(%x: !tir.buffer<8xf32>, %y: !tir.buffer<8xf32>, %params: !tir.buffer<0xui8>, %workspace: !tir.buffer<64xui8>) attributes {stepwell.inputs = ["x"], stepwell.outputs = ["y"], stepwell.params = {}} {
    tir.for %i in 0 to 8 parallel {
    }
    func.return
  }
}

// -----

// CHECK: tir.load: cannot be emitted as LLVM IR; run to-low-tir first
builtin.module attributes {stepwell.target = "llvm -mtriple=x86_64-linux-gnu -mcpu=haswell"} {
  func.func @main(%x: !tir.buffer<2x4xf32>, %y: !tir.buffer<8xf32>, %params: !tir.buffer<0xui8>, %workspace: !tir.buffer<64xui8>) attributes {stepwell.inputs = ["x"], stepwell.outputs = ["y"], stepwell.params = {}} {
    %e = tir.load %x[0, 0] : f32
    func.return
  }
}

// -----

// CHECK: tir.load: depends on N, which nothing binds; run to-low-tir first
builtin.module attributes {stepwell.target = "llvm -mtriple=x86_64-linux-gnu -mcpu=haswell"} {
  func.func @main(%x: !tir.buffer<8xf32>, %y: !tir.buffer<8xf32>, %params: !tir.buffer<0xui8>, %workspace: !tir.buffer<64xui8>) attributes {stepwell.inputs = ["x"], stepwell.outputs = ["y"], stepwell.params = {}} {
    %e = tir.load %x[N] : f32
    func.return
  }
}

// -----

// CHECK: tir.for: a CPU has no thread axis "blockIdx.x"; build for a GPU, such as "cuda", or use parallel in place of bind
builtin.module attributes {stepwell.target = "llvm -mtriple=x86_64-linux-gnu -mcpu=haswell"} {
  func.func @main(%x: !tir.buffer<8xf32>, %y: !tir.buffer<8xf32>, %params: !tir.buffer<0xui8>, %workspace: !tir.buffer<64xui8>) attributes {stepwell.inputs = ["x"], stepwell.outputs = ["y"], stepwell.params = {}} {
    tir.for %i in 0 to 8 thread "blockIdx.x" {
    }
    func.return
  }
}

// -----

// CHECK: tir.call_extern: f is called both as void (ptr) and as void (ptr, ptr)
builtin.module attributes {stepwell.target = "llvm -mtriple=x86_64-linux-gnu -mcpu=haswell"} {
  func.func @main(%x: !tir.buffer<8xf32>, %y: !tir.buffer<8xf32>, %params: !tir.buffer<0xui8>, %workspace: !tir.buffer<64xui8>) attributes {stepwell.inputs = ["x"], stepwell.outputs = ["y"], stepwell.params = {}} {
    tir.call_extern "f"(%x)
    tir.call_extern "f"(%x, %y)
    func.return
  }
}

// -----

// CHECK: tir.heap_alloc: cannot be in a branch that yields
builtin.module attributes {stepwell.target = "llvm -mtriple=x86_64-linux-gnu -mcpu=haswell"} {
  func.func @main(%x: !tir.buffer<8xf32>, %y: !tir.buffer<8xf32>, %params: !tir.buffer<0xui8>, %workspace: !tir.buffer<64xui8>) attributes {stepwell.inputs = ["x"], stepwell.outputs = ["y"], stepwell.params = {}} {
    %c = arith.constant true
    %r = tir.if %c -> i1 {
      %a = tir.heap_alloc 32 bytes : !tir.buffer<8xf32>
      tir.yield %c
    } else {
      tir.yield %c
    }
    func.return
  }
}
