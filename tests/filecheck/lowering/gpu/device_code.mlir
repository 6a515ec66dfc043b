// RUN: stepwell-opt %s -p 'stepwell-set-target{target="cuda"},emit-llvm' | filecheck %s --check-prefix=CUDA
// RUN: stepwell-opt %s -p 'stepwell-set-target{target="nvptx"},emit-llvm' | filecheck %s --check-prefixes=LLVM,NVPTX
// RUN: stepwell-opt %s -p 'stepwell-set-target{target="rocm"},emit-llvm' | filecheck %s --check-prefixes=LLVM,AMD

// CUDA:      tir.device_code "cuda"
// CUDA-NEXT: Compile with: nvcc -arch=sm_80 --fmad=false
// Only the helpers that are used come first.
// CUDA-NOT:  cuda_fp16.h
// CUDA:      T floor_div(T a, T b)
// CUDA-NOT:  floor_mod
// LLVM:      tir.device_code "llvm"
// NVPTX:     nvptx64-nvidia-cuda
// AMD:       amdgcn-amd-amdhsa

// A vector moves in one access only where it is aligned, and arithmetic is lane by lane in C.
// CUDA:       Node {{.*}}scale
// CUDA-NEXT:  2 x 1 x 1 blocks of 32 x 1 x 1 threads
// CUDA-NEXT:  __global__ void __launch_bounds__(32)
// CUDA-LABEL: k0_vectors(
// CUDA-NEXT:  const float* __restrict__ a,
// CUDA-NEXT:  float* __restrict__ out,
// CUDA-NEXT:  int* status) {
// CUDA-NEXT:  const int bx = blockIdx.x;
// CUDA-NEXT:  const int tx = threadIdx.x;
// CUDA-NEXT:  const int ix = bx * 128 + tx * 4;
// CUDA-NEXT:  const float4 x = *(const float4*)&a[ix];
// CUDA-NEXT:  *(const float2*)&a[ix + 2];
// CUDA-NEXT:  *(const float2*)&a[ix + 4];
// CUDA-NEXT:  *(float4*)&out[ix] = make_float4(
// CUDA-NEXT:  fmaf(x.x, t1.x, x.x),
// NVPTX-LABEL: define ptx_kernel void @{{.*}}k0_vectors
// NVPTX-SAME:  ptr addrspace(1) noalias align 16 %{{.*}}, ptr addrspace(1) noalias align 16
// NVPTX-SAME:  nvvm.reqntid{{.*}}32,1,1
// NVPTX:       call i32 @{{.*}}llvm.nvvm.read.ptx.sreg.ctaid.x{{.*}} !range
// AMD-LABEL:   define amdgpu_kernel void @{{.*}}k0_vectors
// AMD-SAME:    amdgpu-flat-work-group-size{{.*}}32,32
// AMD:         call i32 @{{.*}}llvm.amdgcn.workgroup.id.x{{.*}} !range
// LLVM:        mul nsw i32 %{{.*}}, 128
// LLVM:        load <4 x float>, ptr addrspace(1) %{{.*}}, align 16, !invariant.load
// LLVM:        load <2 x float>, {{.*}}, align 8
// LLVM:        load <2 x float>, {{.*}}, align 8
// LLVM:        llvm.fma.v4f32
// LLVM:        store <4 x float> {{.*}}, align 16
func.func private @vectors(%a: !tir.buffer<512xf32>, %out: !tir.buffer<512xf32>) attributes {stepwell.gpu_kernel} {
  tir.for %bx in 0 to 2 thread "blockIdx.x" {
    tir.for %tx in 0 to 32 thread "threadIdx.x" {
      %x = tir.load %a[%bx * 128 + %tx * 4 + lane] : vector<4xf32>
      %y = tir.load %a[%bx * 128 + %tx * 4 + lane + 2] : vector<4xf32>
      %z = tir.muladd %x, %y, %x : vector<4xf32> loc("scale")
      tir.store %z, %out[%bx * 128 + %tx * 4 + lane]
    }
  }
  func.return
}

// What threads write on either side of a barrier is not restricted. A loop that has one is not
// unrolled, and after it PTX reads the thread's position again.
// CUDA-LABEL: k1_barriers(
// CUDA-NEXT:  const float* __restrict__ a,
// CUDA-NEXT:  float* out,
// CUDA:       __shared__ __align__(16) float tile[64];
// CUDA:       #pragma unroll 1
// CUDA-NEXT:  for (int k = 0; k < 8; ++k) {
// CUDA-NEXT:  tile[tx] = a[tx + k * 64];
// CUDA-NEXT:  __syncthreads();
// CUDA-NEXT:  out[tx + k * 64] = tile[63 - tx];
// CUDA-NEXT:  __syncthreads();
// LLVM-LABEL: k1_barriers
// LLVM-SAME:  ptr addrspace(1) noalias align 16 %{{[^,]*}}, ptr addrspace(1) align 16
// LLVM:       store float %{{.*}}, ptr addrspace(3)
// NVPTX-NEXT: llvm.nvvm.barrier.cta.sync.aligned.all
// AMD-NEXT:   fence syncscope({{.*}}workgroup{{.*}}) release
// AMD-NEXT:   llvm.amdgcn.s.barrier
// AMD-NEXT:   fence syncscope({{.*}}workgroup{{.*}}) acquire
// LLVM:       load float, ptr addrspace(3) %{{[^,]*}}, align 4"
// NVPTX:      asm sideeffect {{.*}}mov.u32 $0, %tid.x;
func.func private @barriers(%a: !tir.buffer<512xf32>, %out: !tir.buffer<512xf32>) attributes {stepwell.gpu_kernel} {
  tir.for %tx in 0 to 64 thread "threadIdx.x" {
    tir.for %k in 0 to 8 {
      %tile = tir.alloc "shared" : !tir.buffer<64xf32>
      %x = tir.load %a[%k * 64 + %tx] : f32
      tir.store %x, %tile[%tx]
      tir.barrier
      %y = tir.load %tile[63 - %tx] : f32
      tir.store %y, %out[%k * 64 + %tx]
      tir.barrier
    }
  }
  func.return
}

// In a branch that divides the warp, a shuffle waits only for its partner.
// CUDA-LABEL: k2_shuffles(
// CUDA:       const float y = __shfl_xor_sync(0xffffffff, a[tx], 16);
// CUDA-NEXT:  if (tx < 2) {
// CUDA-NEXT:  __shfl_xor_sync(pair_mask(1), y, 1);
// LLVM-LABEL: k2_shuffles
// NVPTX:      llvm.nvvm.shfl.sync.bfly.i32{{.*}}(i32 -1, i32 %{{.*}}, i32 16, i32 31)
// NVPTX:      llvm.nvvm.read.ptx.sreg.laneid
// NVPTX:      llvm.nvvm.shfl.sync.bfly.i32{{.*}}(i32 %{{.*}}, i32 1, i32 31)
// AMD:        llvm.amdgcn.mbcnt.hi
// AMD-NEXT:   xor i32 %{{.*}}, 16
// AMD:        llvm.amdgcn.ds.bpermute
func.func private @shuffles(%a: !tir.buffer<512xf32>, %out: !tir.buffer<512xf32>) attributes {stepwell.gpu_kernel} {
  tir.for %tx in 0 to 32 thread "threadIdx.x" {
    %x = tir.load %a[%tx] : f32
    %y = tir.shuffle %x xor 16 : f32
    %first = tir.test %tx < 2 : i1
    tir.if %first {
      %z = tir.shuffle %y xor 1 : f32
      tir.store %z, %out[%tx]
    }
  }
  func.return
}

// An index takes 64 bits only if it may need them, and division rounds down.
// CUDA-LABEL: k3_indices(
// CUDA:       a[tx / 7]
// CUDA:       a[floor_div(2 - tx, 3) + 15]
// CUDA:       tx * 1073741824LL
// LLVM-LABEL: k3_indices
// LLVM:       mul i32 %{{.*}}, 37
// LLVM-NEXT:  lshr i32 %{{.*}}, 8
// LLVM:       ashr i32 %{{.*}}, 31
// LLVM:       udiv i32 %{{.*}}, 3
// LLVM:       mul nsw i64 %{{.*}}, 1073741824
func.func private @indices(%a: !tir.buffer<512xf32>, %out: !tir.buffer<512xf32>) attributes {stepwell.gpu_kernel} {
  tir.for %tx in 0 to 32 thread "threadIdx.x" {
    %x = tir.load %a[%tx floordiv 7] : f32
    tir.store %x, %out[%tx]
    %y = tir.load %a[(2 - %tx) floordiv 3 + 15] : f32
    tir.store %y, %out[%tx + 32]
    %far = tir.index %tx * 1073741824 : index
    %z = tir.cast %far : index to f32
    tir.store %z, %out[%tx + 64]
  }
  func.return
}

// A loop that indexes a thread's array is unrolled unasked, over all that its counter could be.
// CUDA-LABEL: k4_registers(
// CUDA:       float own[4];
// CUDA-NEXT:  #pragma unroll
// CUDA-NEXT:  for (int i = 0; i < 4; ++i) {
// CUDA-NEXT:  if (i < tx + 1) {
// CUDA-NEXT:  own[i] = a[i];
// LLVM-LABEL: k4_registers
// NVPTX:      alloca [4 x float], align 16, addrspace(0)
// AMD:        alloca [4 x float], align 16, addrspace(5)
// LLVM:       br i1 {{.*}} !llvm.loop
func.func private @registers(%a: !tir.buffer<512xf32>, %out: !tir.buffer<512xf32>) attributes {stepwell.gpu_kernel} {
  tir.for %tx in 0 to 4 thread "threadIdx.x" {
    %own = tir.alloc "stack" : !tir.buffer<4xf32>
    tir.for %i in 0 to %tx + 1 {
      %x = tir.load %a[%i] : f32
      tir.store %x, %own[%i]
    }
    %y = tir.load %own[0] : f32
    tir.store %y, %out[%tx]
  }
  func.return
}

// Names that C has taken are changed. A load stays before a store that could change it.
// CUDA-LABEL: k5_names_and_checks(
// CUDA-NEXT:  const float* __restrict__ status_,
// CUDA-NEXT:  float* __restrict__ float_,
// CUDA:       const int NAN_ = threadIdx.x;
// CUDA-NEXT:  const float old_value = float_[NAN_];
// CUDA-NEXT:  float_[NAN_] = status_[NAN_];
// CUDA:       if (!(old_value == old_value)) atomicCAS(status, 0, 1);
// CUDA-NEXT:  if (*(volatile int*)status != 0) return;
// LLVM-LABEL: k5_names_and_checks
// LLVM:       cmpxchg ptr addrspace(1) %{{.*}}status{{.*}}, i32 0, i32 1 monotonic
// LLVM:       load atomic i32, ptr addrspace(1)
// LLVM:       ret void
// LLVM:       llvm.loop.unroll.disable
// LLVM:       llvm.loop.unroll.full
func.func private @"names and checks"(%status: !tir.buffer<512xf32>, %float: !tir.buffer<512xf32>) attributes {stepwell.gpu_kernel} {
  tir.for %NAN in 0 to 4 thread "threadIdx.x" {
    %old.value = tir.load %float[%NAN] : f32
    %new = tir.load %status[%NAN] : f32
    tir.store %new, %float[%NAN]
    %ok = tir.cmp eq %old.value, %old.value : i1
    tir.check %ok "not a number" stop
  }
  func.return
}

func.func @main(%a: !tir.buffer<512xf32>, %out: !tir.buffer<512xf32>, %params: !tir.buffer<0xui8>, %workspace: !tir.buffer<0xui8>) attributes {stepwell.inputs = ["a"], stepwell.outputs = ["out"], stepwell.params = {}} {
  tir.launch_grid @vectors(%a, %out)
  tir.launch_grid @barriers(%a, %out)
  tir.launch_grid @shuffles(%a, %out)
  tir.launch_grid @indices(%a, %out)
  tir.launch_grid @registers(%a, %out)
  tir.launch_grid @"names and checks"(%a, %out)
  func.return
}
