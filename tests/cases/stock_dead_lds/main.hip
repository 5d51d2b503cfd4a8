#include <large.h>
__device__ bool use_tiles();
__device__ NOINLINE int reduce(int x) {
  __shared__ int words[64];
  words[thread_id()] = large<1>(x);
  barrier();
  return words[x & 3];
}
__global__ __launch_bounds__(256) void k(int* p) {
  __shared__ int tile[12000];
  int x = tile[thread_id()] = p[8 + thread_id()];
  if (use_tiles()) barrier(), x = tile[x];
  p[thread_id()] = reduce(x);
}
int main() {}
