#include "suite.h"

__device__ unsigned launches;
__constant__ unsigned weights[4] = {1, 2, 3, 4};
static __device__ unsigned own = 500;

__device__ unsigned& remembered() {
  static unsigned value = 1;
  return value;
}

static __global__ void same_name(unsigned* out) {
  if (item() == 0) launches++, remembered() = 77;
  out[item()] = churn(item(), own);
}

void check_other() {
  check("other_static", same_name, [](unsigned i) { return churn(i, 500); });
}
