#include <large.h>
__device__ void for_each(int*, int (*)(int));
__device__ int halve(int x) { return large<1>(large<2>(x)) / 2; }
__device__ int smooth(int x) {
  __shared__ int tile[12000];
  tile[thread_id()] = x;
  barrier();
  return tile[x & 3] + 100;
}
__global__ __launch_bounds__(256) void light(int* p) { for_each(p, halve); }
__global__ __launch_bounds__(256) void tiled(int* p) { for_each(p, smooth); }
int main() {}
