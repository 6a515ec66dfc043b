// RUN: DIAGNOSE -p emit-llvm | filecheck %s

// CHECK: tir.alloc: a kernel's own memory must be "stack" or "shared", and of a fixed size
builtin.module attributes {stepwell.target = "cuda"} {
  func.func private @k(%a: !tir.buffer<4xf32>) attributes {stepwell.gpu_kernel} {
    tir.for %tx in 0 to 4 thread "threadIdx.x" {
      %b = tir.alloc "local" : !tir.buffer<4xf32>
    }
    func.return
  }
  func.func @main(%a: !tir.buffer<4xf32>, %params: !tir.buffer<0xui8>, %workspace: !tir.buffer<0xui8>) attributes {stepwell.inputs = [], stepwell.outputs = ["a"], stepwell.params = {}} {
    tir.launch_grid @k(%a)
    func.return
  }
}

// -----

// CHECK: tir.static: cannot be emitted as CUDA C
builtin.module attributes {stepwell.target = "cuda"} {
  func.func private @k(%a: !tir.buffer<4xf32>) attributes {stepwell.gpu_kernel} {
    tir.for %tx in 0 to 4 thread "threadIdx.x" {
      %b = tir.static : !tir.buffer<4xf32>
    }
    func.return
  }
  func.func @main(%a: !tir.buffer<4xf32>, %params: !tir.buffer<0xui8>, %workspace: !tir.buffer<0xui8>) attributes {stepwell.inputs = [], stepwell.outputs = ["a"], stepwell.params = {}} {
    tir.launch_grid @k(%a)
    func.return
  }
}

// -----

// CHECK: tir.static: cannot be in a kernel for nvptx
builtin.module attributes {stepwell.target = "nvptx"} {
  func.func private @k(%a: !tir.buffer<4xf32>) attributes {stepwell.gpu_kernel} {
    tir.for %tx in 0 to 4 thread "threadIdx.x" {
      %b = tir.static : !tir.buffer<4xf32>
    }
    func.return
  }
  func.func @main(%a: !tir.buffer<4xf32>, %params: !tir.buffer<0xui8>, %workspace: !tir.buffer<0xui8>) attributes {stepwell.inputs = [], stepwell.outputs = ["a"], stepwell.params = {}} {
    tir.launch_grid @k(%a)
    func.return
  }
}

// -----

// CHECK: tir.call_extern: "a.b" is not the name of a C function
builtin.module attributes {stepwell.target = "cuda"} {
  func.func private @k(%a: !tir.buffer<4xf32>) attributes {stepwell.gpu_kernel} {
    tir.for %tx in 0 to 4 thread "threadIdx.x" {
      %x = tir.load %a[%tx] : f32
      %y = tir.call_extern "a.b"(%x) : f32
    }
    func.return
  }
  func.func @main(%a: !tir.buffer<4xf32>, %params: !tir.buffer<0xui8>, %workspace: !tir.buffer<0xui8>) attributes {stepwell.inputs = [], stepwell.outputs = ["a"], stepwell.params = {}} {
    tir.launch_grid @k(%a)
    func.return
  }
}

// -----

// CHECK: tir.call_extern: sin cannot take or give float16; cast to float32
builtin.module attributes {stepwell.target = "cuda"} {
  func.func private @k(%a: !tir.buffer<4xf32>) attributes {stepwell.gpu_kernel} {
    tir.for %tx in 0 to 4 thread "threadIdx.x" {
      %x = tir.load %a[%tx] : f32
      %y = tir.call_extern "sin"(%x) : f16
    }
    func.return
  }
  func.func @main(%a: !tir.buffer<4xf32>, %params: !tir.buffer<0xui8>, %workspace: !tir.buffer<0xui8>) attributes {stepwell.inputs = [], stepwell.outputs = ["a"], stepwell.params = {}} {
    tir.launch_grid @k(%a)
    func.return
  }
}

// -----

// CHECK: tir.call_extern: a kernel cannot pass a buffer to or from C
builtin.module attributes {stepwell.target = "nvptx"} {
  func.func private @k(%a: !tir.buffer<4xf32>) attributes {stepwell.gpu_kernel} {
    tir.for %tx in 0 to 4 thread "threadIdx.x" {
      %y = tir.call_extern "sum"(%a) : f32
    }
    func.return
  }
  func.func @main(%a: !tir.buffer<4xf32>, %params: !tir.buffer<0xui8>, %workspace: !tir.buffer<0xui8>) attributes {stepwell.inputs = [], stepwell.outputs = ["a"], stepwell.params = {}} {
    tir.launch_grid @k(%a)
    func.return
  }
}

// -----

// CHECK: tir.call_extern: needs sinf, and rocm has no maths library
builtin.module attributes {stepwell.target = "rocm"} {
  func.func private @k(%a: !tir.buffer<4xf32>) attributes {stepwell.gpu_kernel} {
    tir.for %tx in 0 to 4 thread "threadIdx.x" {
      %x = tir.load %a[%tx] : f32
      %y = tir.call_extern "sinf"(%x) : f32
    }
    func.return
  }
  func.func @main(%a: !tir.buffer<4xf32>, %params: !tir.buffer<0xui8>, %workspace: !tir.buffer<0xui8>) attributes {stepwell.inputs = [], stepwell.outputs = ["a"], stepwell.params = {}} {
    tir.launch_grid @k(%a)
    func.return
  }
}

// -----

// CHECK: tir.load: depends on N, which nothing binds; run to-low-tir first
builtin.module attributes {stepwell.target = "cuda"} {
  func.func private @k(%a: !tir.buffer<4xf32>) attributes {stepwell.gpu_kernel} {
    tir.for %tx in 0 to 4 thread "threadIdx.x" {
      %x = tir.load %a[N] : f32
    }
    func.return
  }
  func.func @main(%a: !tir.buffer<4xf32>, %params: !tir.buffer<0xui8>, %workspace: !tir.buffer<0xui8>) attributes {stepwell.inputs = [], stepwell.outputs = ["a"], stepwell.params = {}} {
    tir.launch_grid @k(%a)
    func.return
  }
}
