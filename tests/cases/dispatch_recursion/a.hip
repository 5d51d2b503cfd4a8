#include <large.h>

__device__ int pong(int);
__device__ NOINLINE int ping(int n) { return n ? large<11>(pong(n - 1)) : 100; }
__device__ NOINLINE int pong(int n) {
  RESERVE_REGISTERS();
  return n ? large<13>(ping(n - 1)) : 200;
}
__device__ NOINLINE int serve(int n) { return large<17>(ping(n)); }
__device__ NOINLINE int apart(int n) { return large<19>(n); }

__global__ void rally(int* out) { out[0] = serve(out[3]) + apart(out[1]); }
__global__ void no_ring(int* out) { out[0] = apart(out[2]); }
int main() {}
