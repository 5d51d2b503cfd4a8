#include <large.h>

__shared__ int near_tile[16], far_tile[300];
using Function = int (*)(int);

__device__ NOINLINE int last(int x) {
  RESERVE_REGISTERS();
  far_tile[296 + thread_id()] = large<11>(x);
  barrier();
  return far_tile[opaque(297)];
}
__device__ int small_hop(int x) { return last(x) + 1; }
__device__ Function second = small_hop;
__device__ NOINLINE int middle(int x) {
  near_tile[thread_id()] = large<13>(x);
  return second(x) + near_tile[opaque(2)];
}
__device__ Function first = middle;

__global__ void direct_then_pointer(int* out) { out[0] = middle(out[1]); }
__global__ void pointer_then_pointer(int* out) {
  __shared__ int own[32];
  own[thread_id()] = out[7];
  out[0] = first(out[2]) + own[opaque(1)];
}
__global__ void no_calls(int* out) {
  near_tile[thread_id()] = out[70];
  barrier();
  out[0] = near_tile[out[1]];
}
int main() {}
