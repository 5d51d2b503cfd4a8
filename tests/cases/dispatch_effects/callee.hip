#include <large.h>

__device__ int total = 9;

__device__ NOINLINE int inner(int x, int unused) {
  /* writes */
  /* reads */
  return large<11>(x) & 255;
}
