#include <large.h>

__device__ int total = 9;

__device__ NOINLINE int inner(int x, int unused) {
  /* writes */
  /* reads */
  return large<11>(x) & 255;
}
__device__ NOINLINE int outer(int x) { return large<13>(inner(x, x + 1) >> 8); }
