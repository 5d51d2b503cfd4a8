#include <large.h>

extern __device__ int total;
__device__ int inner(int, int);
__device__ NOINLINE int outer(int x) { return large<13>(x + (inner(x, x + 1) >> 8)); }

__global__ void near(int* out) {
  int x = out[1], y = out[2], before = total;
  out[0] = inner(x, y) + inner(x, y) / 256 + total - before;
}
__global__ void far(int* out) {
  int x = out[3], before = total;
  out[0] = outer(x) + outer(x) + total - before;
}
int main() {}
