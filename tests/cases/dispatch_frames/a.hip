#include <large.h>

typedef int Wide __attribute__((ext_vector_type(64)));

__device__ NOINLINE int aligned(int x) {
  alignas(256) volatile int frame[4];
  frame[x] = large<11>(x);
  return frame[x] + opaque((size_t)frame) % 256;
}
__device__ NOINLINE int on_stack(Wide wide, int x) { return large<13>(wide[63] + wide[40] + wide[0]) + aligned(x); }
__device__ NOINLINE int tail(int x) { return aligned(large<17>(x) & 3); }
__device__ NOINLINE int growing(int x) {
  volatile int* frame = (int*)__builtin_alloca(4 * __builtin_amdgcn_readfirstlane(x + 1));
  frame[x] = large<19>(x);
  return frame[x];
}

__global__ void realigns(int* out) { out[0] = aligned(out[1]) + opaque(1); }
__global__ void passes(int* out) { out[100] = on_stack(*(Wide*)out, out[1]); }
__global__ void jumps(int* out) { out[100 + thread_id()] = tail(out[thread_id()]); }
__global__ void grows(int* out) { out[0] = growing(out[20]); }
int main() {}
