#include <large.h>

__device__ volatile int in[150] = {3, 5, 7};

__device__ NOINLINE int hungry(int sum) {
  int live[150];
#pragma unroll
  for (int i = 0; i < 150; i++) live[i] = in[i];
#pragma unroll
  for (int i = 0; i < 150; i++) sum = sum * in[1] + live[149 - i];
  return large<11>(sum);
}
__device__ NOINLINE int modest(int x) { return large<13>(x); }

__global__ __launch_bounds__(64) void narrow(int* out) { out[200] = hungry(out[0]) + modest(out[1]); }
__global__ __launch_bounds__(1024) void wide(int* out) { out[200] = hungry(out[0]); }
__global__ __launch_bounds__(256) void light(int* out) { out[200] = modest(out[2]); }
int main() {}
