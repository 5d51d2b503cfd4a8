// One file whose kernels share every kind of variable with each other, and with the host.
#include "suite.h"

__device__ unsigned launches, values[3] = {5, 6, 7}, *chosen = &values[2];
__constant__ unsigned weights[4] = {1, 2, 3, 4}, offsets[64] = {9, 8};
static __device__ unsigned own = 600;
static __device__ const unsigned primes[32] = {2, 3, 5, 7, 11, 13, 17, 19};
static __device__ const unsigned squares[4] = {0, 1, 4, 9};
__device__ const unsigned* into_bank = &offsets[1];

__global__ void counts(unsigned* out) {
  if (item() == 0) launches++, own += 2;
  out[item()] = churn(item(), primes[thread_id() % 8]);
}
__global__ void reads(unsigned* out) { out[item()] = churn(item(), launches + own + *chosen); }
__global__ void weighs(unsigned* out) { out[item()] = churn(item(), weights[block_id() % 4] + EDIT); }
__global__ void shifts(unsigned* out) {
  out[item()] = churn(item(), offsets[1] + weights[3] + values[thread_id() % 3] + primes[block_id() % 8]);
}
__global__ void indexes(unsigned* out) {
  out[item()] = churn(item(), offsets[thread_id() % 2] + squares[thread_id() % 4] + *into_bank);
}

int main() {
  constexpr unsigned PRIMES[8] = {2, 3, 5, 7, 11, 13, 17, 19};
  check("counts", counts, [&](unsigned i) { return churn(i, PRIMES[i % 8]); });
  check("reads", reads, [](unsigned i) { return churn(i, 3 * LAUNCHES + 607); });
  check("indexes", indexes, [](unsigned i) { return churn(i, 9 - i % 2 + (i % 4) * (i % 4) + 8); });

  unsigned tens[4] = {10, 20, 30, 40}, count;
  TRY(cudaMemcpyToSymbol(weights, tens, sizeof tens));
  TRY(cudaMemcpyToSymbol(values, tens, 3 * sizeof *tens));
  check("weighs", weighs, [&](unsigned i) { return churn(i, tens[i / BLOCK % 4] + EDIT); });
  check("shifts", shifts, [&](unsigned i) { return churn(i, 48 + tens[i % BLOCK % 3] + PRIMES[i / BLOCK % 8]); });
  TRY(cudaMemcpyFromSymbol(&count, &launches, sizeof count));
  expect("launches", count, LAUNCHES);
}
