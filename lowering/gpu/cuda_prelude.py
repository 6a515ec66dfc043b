"""The helpers that generated CUDA C may call. A module holds only those that it uses."""

import re

_EXTREME = """\
// NaN if either is.
__device__ __forceinline__ float {name}imumf(float a, float b) {{
#if __CUDA_ARCH__ >= 800
  asm("{name}.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return a != a || b != b ? a + b : f{name}f(a, b);
#endif
}}"""
_DOUBLE_EXTREME = """\
// NaN if either is.
__device__ __forceinline__ double {name}imum(double a, double b) {{
  return a != a || b != b ? a + b : f{name}(a, b);
}}"""

HELPERS = {
    "Vector": """\
// Aligned to its size, up to 16 bytes, so that it moves in one instruction.
template <typename T, int N>
struct alignas((sizeof(T) * N | 16) & -(sizeof(T) * N | 16)) Vector {
  T lane[N];
};""",
    **{f"{name}imumf": _EXTREME.format(name=name) for name in ("max", "min")},
    **{f"{name}imum": _DOUBLE_EXTREME.format(name=name) for name in ("max", "min")},
    "floor_div": """\
// Rounds down. The divisor is positive.
template <typename T>
__device__ __forceinline__ T floor_div(T a, T b) {
  return a < 0 ? ~(~a / b) : a / b;
}""",
    "floor_mod": """\
// Never negative. The divisor is positive.
template <typename T>
__device__ __forceinline__ T floor_mod(T a, T b) {
  return a % b < 0 ? a % b + b : a % b;
}""",
    "saturating_cast": """\
// Rounds towards zero, and stops at the ends of the integer type. NaN gives 0.
template <typename To, typename From>
__device__ __forceinline__ To saturating_cast(From x) {
  const To high = (To)(~0ULL >> (64 - 8 * sizeof(To) + ((To)-1 < (To)1))), low = (To)~high;
  return x != x ? (To)0 : x <= (From)low ? low : x >= (From)high ? high : (To)x;
}""",
    "pair_mask": """\
// This thread and its partner in a shuffle, for where the rest of the warp may be elsewhere.
__device__ __forceinline__ unsigned pair_mask(int bits) {
  const unsigned lane = (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % 32;
  return 1u << lane | 1u << (lane ^ bits);
}""",
    "move_bytes": """\
// The two may overlap.
__device__ __forceinline__ void move_bytes(void* to, const void* from, long long count) {
  const bool forwards = (unsigned long long)to < (unsigned long long)from;
  for (long long k = 0; k < count; ++k) {
    const long long at = forwards ? k : count - 1 - k;
    ((char*)to)[at] = ((const char*)from)[at];
  }
}""",
}


def prelude(kernels: str) -> list[str]:
    """The paragraphs that must come before this text."""
    words = set(re.findall(r"\w+", re.sub(r"//.*", "", kernels)))
    halves = any(word.startswith("__") and "half" in word for word in words)
    helpers = [text for name, text in HELPERS.items() if name in words]
    return ["#include <cuda_fp16.h>"] * halves + helpers
