#include "suite.h"

extern __shared__ unsigned dynamic[];

__device__ unsigned* tile() {
  __shared__ unsigned words[BLOCK];
  return words;
}
__device__ NOINLINE void fill_static() { tile()[thread_id()] = churn(item(), 1); }
__device__ NOINLINE void fill_dynamic() { dynamic[thread_id()] = churn(item(), 2); }
