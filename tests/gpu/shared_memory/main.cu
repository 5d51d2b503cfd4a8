#include "suite.h"

extern __shared__ unsigned dynamic[];
__device__ unsigned* tile();
__device__ void fill_static(), fill_dynamic();

__global__ void own_only(unsigned* out) {
  __shared__ unsigned own[BLOCK];
  own[thread_id()] = churn(item(), EDIT);
  barrier();
  out[item()] = own[thread_id() ^ 255];
}
__global__ void static_in_callee(unsigned* out) {
  fill_static();
  barrier();
  out[item()] = tile()[thread_id() ^ 255];
}
__global__ void dynamic_in_callee(unsigned* out) {
  fill_dynamic();
  barrier();
  out[item()] = dynamic[thread_id() ^ 255];
}
__global__ void all_kinds(unsigned* out) {
  __shared__ unsigned own[BLOCK + 3];
  own[thread_id()] = item();
  fill_static();
  fill_dynamic();
  barrier();
  out[item()] = own[thread_id() ^ 1] + tile()[thread_id() ^ 2] + dynamic[thread_id() ^ 128];
}

int main() {
  size_t bytes = BLOCK * sizeof(unsigned);
  check("own_only", own_only, [](unsigned i) { return churn(i ^ 255, EDIT); });
  check("static_in_callee", static_in_callee, [](unsigned i) { return churn(i ^ 255, 1); });
  check("dynamic_in_callee", dynamic_in_callee, [](unsigned i) { return churn(i ^ 255, 2); }, bytes);
  check("all_kinds", all_kinds, [](unsigned i) { return (i ^ 1) + churn(i ^ 2, 1) + churn(i ^ 128, 2); }, bytes);
}
