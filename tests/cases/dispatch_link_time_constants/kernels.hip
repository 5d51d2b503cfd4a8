#include <large.h>

__device__ bool tracing();
__device__ int divisor();
__device__ int traced;

__device__ NOINLINE void trace(int x) {
  if (tracing()) traced = large<11>(x);
}
__device__ NOINLINE int plain(int x) { return large<13>(x); }
__device__ NOINLINE int divide(int x, int by) { return large<17>(x / by) / by; }

__global__ void folds(int* out) {
  trace(out[0]);
  out[1] = plain(out[2]);
}
__global__ void specialises(int* out) { out[0] = divide(out[20], divisor()); }
int main() {}
