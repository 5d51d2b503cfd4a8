#include "state.h"

__device__ int everyones = 6;
static __device__ int private_to_this_file = 8;
__device__ int& file_static() { return private_to_this_file; }

__global__ void writer(int* out) {
  everyones = out[39];
  file_static() = out[40];
  function_static() = out[41];
  Holder<int>::get() = out[42];
  inline_variable = out[43];
}
