#include <large.h>
__device__ NOINLINE int stage(int x) {
  __shared__ int tile[7600];
  tile[thread_id()] = large<1>(x);
  barrier();
  return tile[x & 3];
}
struct Pair { short a; int b; };
__global__ __launch_bounds__(256) void k(int* p) {
  Pair own[3];
  for (int i = 0; i < 3; i++) own[i] = {(short)p[9 + i], p[19 + i]};
  own[p[8] % 3].b += 1;
  p[thread_id()] = stage(own[p[9] % 3].b) + own[p[10] % 3].a;
}
__global__ __launch_bounds__(256) void l(int* p) { p[thread_id()] = stage(p[8]); }
int main() {}
