// As much of CUDA as the generated C uses, for an ordinary C++ compiler, over threads.cpp.
// It includes no header, since the C++ library's take longer to compile than the kernels do.
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define INFINITY __builtin_inff()

extern "C" {
#define AXES(name) int gpu_##name##_x(), gpu_##name##_y(), gpu_##name##_z();
AXES(ctaid) AXES(ntid) AXES(tid)
void gpu_barrier(int);
unsigned gpu_shuffle(unsigned members, unsigned word, int bits, int last_lane);

#define UNARY(name) double name(double); float name##f(float);
UNARY(exp) UNARY(log) UNARY(log2) UNARY(log10) UNARY(erf) UNARY(sqrt) UNARY(fabs)
UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(rint) UNARY(round)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan)
UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh)
#define BINARY(name) double name(double, double); float name##f(float, float);
BINARY(pow) BINARY(fmod) BINARY(fmax) BINARY(fmin)
double fma(double, double, double);
float fmaf(float, float, float);
}

struct uint3 { unsigned x, y, z; };
#define POSITION(name) \
  (uint3{(unsigned)gpu_##name##_x(), (unsigned)gpu_##name##_y(), (unsigned)gpu_##name##_z()})
#define blockIdx POSITION(ctaid)
#define blockDim POSITION(ntid)
#define threadIdx POSITION(tid)

#define PAIR(T) \
  struct alignas(2 * sizeof(T)) T##2 { T x, y; }; \
  inline T##2 make_##T##2(T x, T y) { return {x, y}; }
#define FOUR(T) \
  struct alignas(16) T##4 { T x, y, z, w; }; \
  inline T##4 make_##T##4(T x, T y, T z, T w) { return {x, y, z, w}; }
PAIR(int) PAIR(float) PAIR(double) FOUR(int) FOUR(float)

#define EXTREMES(T) \
  inline T min(T a, T b) { return b < a ? b : a; } \
  inline T max(T a, T b) { return a < b ? b : a; }
EXTREMES(int) EXTREMES(unsigned) EXTREMES(long long) EXTREMES(unsigned long long)

// It converts to nothing by itself, so only the calls below can compute with it.
struct __half { _Float16 value; };
inline float __half2float(__half x) { return x.value; }
inline __half __float2half(float x) { return {(_Float16)x}; }
inline __half __double2half(double x) { return {(_Float16)x}; }

#define BITS(name, To, From) inline To name(From x) { return __builtin_bit_cast(To, x); }
BITS(__half_as_short, short, __half) BITS(__short_as_half, __half, short)
BITS(__float_as_int, int, float) BITS(__int_as_float, float, int)
BITS(__double_as_longlong, long long, double) BITS(__longlong_as_double, double, long long)

inline int __float2int_rz(float x) {
  return x != x ? 0 : x <= -0x1p31f ? -2147483647 - 1 : x >= 0x1p31f ? 2147483647 : (int)x;
}
inline unsigned __float2uint_rz(float x) { return x >= 0x1p32f ? ~0u : x > 0 ? (unsigned)x : 0; }

inline int atomicCAS(int* at, int old, int value) {
  return __sync_val_compare_and_swap(at, old, value);
}
inline void __syncthreads() { gpu_barrier(0); }

template <typename T>
T __shfl_xor_sync(unsigned members, T value, int bits) {
  unsigned words[(sizeof(T) + 3) / 4] = {};
  __builtin_memcpy(words, &value, sizeof(T));
  for (unsigned& word : words) word = gpu_shuffle(members, word, bits, 31);
  __builtin_memcpy(&value, words, sizeof(T));
  return value;
}
