#include <large.h>

typedef int Wide __attribute__((ext_vector_type(64)));

__device__ NOINLINE int aligned(int x) {
  alignas(256) volatile int frame[4];
  frame[x] = large<11>(x);
  return frame[x] + opaque((size_t)frame) % 256;
}
__device__ NOINLINE int on_stack(Wide wide, int x) { return large<13>(wide[63] + wide[40] + wide[0]) + aligned(x); }
__device__ NOINLINE int tail(int x) { return aligned(large<17>(x) & 3); }

__global__ void realigns(int* out) { out[0] = aligned(out[1]) + opaque(1); }
__global__ void passes(int* out) { out[100] = on_stack(*(Wide*)out, out[1]); }
__global__ void jumps(int* out) { out[100 + thread_id()] = tail(out[thread_id()]); }
int main() {}
