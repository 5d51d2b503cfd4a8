#include <large.h>
__device__ int helper(int x) { return large<1>(large<2>(large<3>(x))); }
__device__ NOINLINE int power(const int* p, int n) {
  int x = 1;
  for (int i = 0; i < n; i++) x *= p[i];
  return x;
}
__device__ NOINLINE int hungry(const volatile int* p, int x) {
  int v[150];
#pragma unroll
  for (int i = 0; i < 150; i++) v[i] = p[i];
#pragma unroll
  for (int i = 150; i--;) x = x * v[i] + v[i / 2];
  return x;
}
[[noreturn]] __device__ void fail(int* p, int code) {
  for (int i = 0; i < 9; i++) p[i * code] = code;
  __builtin_trap();
}
