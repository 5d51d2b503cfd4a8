#include "suite.h"

extern __device__ unsigned launches;
extern __constant__ unsigned weights[4];
__device__ unsigned& remembered();
void check_other();

static __device__ unsigned own = 600;

static __global__ void same_name(unsigned* out) { out[item()] = churn(item(), own); }
__global__ void reads_shared(unsigned* out) { out[item()] = churn(item(), launches + remembered()); }
__global__ void weighs(unsigned* out) { out[item()] = churn(item(), weights[block_id() % 4] + EDIT); }

int main() {
  check_other();
  check("main_static", same_name, [](unsigned i) { return churn(i, 600); });
  check("reads_shared", reads_shared, [](unsigned i) { return churn(i, LAUNCHES + 77); });
  check("initial_constants", weighs, [](unsigned i) { return churn(i, i / BLOCK % 4 + 1 + EDIT); });

  unsigned tens[4] = {10, 20, 30, 40}, count;
  TRY(cudaMemcpyToSymbol(weights, tens, sizeof tens));
  check("copied_constants", weighs, [&](unsigned i) { return churn(i, tens[i / BLOCK % 4] + EDIT); });
  TRY(cudaMemcpyFromSymbol(&count, &launches, sizeof count));
  expect("launches", count, LAUNCHES);
}
