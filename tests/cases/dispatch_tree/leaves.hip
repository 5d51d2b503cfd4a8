#include <large.h>

template <int Words> static __device__ int framed(int x) {
  volatile int frame[Words];
  frame[Words - x] = x;
  return frame[Words - x];
}

__device__ NOINLINE int plain(int x) { return large<11>(x); }
__device__ NOINLINE int deep(int x) { return large<13>(framed<20>(x)); }
__device__ NOINLINE int greedy(int x) {
  // Callers may keep nothing in these across the call.
  asm volatile("v_mov_b32 v2, 0\n v_mov_b32 v20, 0\n s_mov_b32 s20, 0\n v_accvgpr_write_b32 a9, 0\n v_mov_b32 v60, 0"
               ::: "v2", "v20", "s20", "a9", "v60");
  return large<17>(x);
}
