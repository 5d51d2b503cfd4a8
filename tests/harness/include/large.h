#pragma once

// Enough straight-line code to make its caller a unit of its own.
template <unsigned Salt> __device__ inline __attribute__((always_inline)) int large(unsigned x) {
#pragma unroll
  for (unsigned i = 0; i < 160; i++) x = (x ^ (x >> 7)) * (1001 + 2 * Salt) + i;
  return x;
}
