#include <large.h>

__device__ NOINLINE int growing(int x) {
  volatile int* frame = (int*)__builtin_alloca(4 * __builtin_amdgcn_readfirstlane(x + 1));
  frame[x] = large<19>(x);
  return frame[x];
}

__global__ void grows(int* out) { out[0] = growing(out[20]); }
int main() {}
