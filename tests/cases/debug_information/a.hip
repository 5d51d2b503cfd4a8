#include "common.h"

__device__ Cell neighbour = {60, nullptr}, origin = {50, &neighbour};
__device__ NOINLINE int lift(int x) { return x + origin.next->mass; }

__global__ void solid(int* out) {
  __shared__ int tile[8];
  tile[thread_id()] = weigh(origin, Phase::solid);
  barrier();
  out[0] = tile[1];
}
__global__ void liquid(int* out) { out[0] = lift(weigh({out[9], nullptr}, Phase::liquid)); }
int main() {}
