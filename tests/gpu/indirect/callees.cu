#include "shape.h"

BOTH unsigned light(unsigned x) { return churn(x, 1); }
BOTH unsigned heavy(unsigned x) {
  unsigned live[48], sum = 0;
  for (unsigned i = 0; i < 48; i++) live[i] = x * (i + 3);
  for (unsigned round = 0; round < 20; round++)
    for (unsigned i = 0; i < 48; i++) live[i] += live[(i + 7) % 48] >> 3;
  for (unsigned value : live) sum ^= value;
  return sum;
}

template <unsigned Sides> struct Polygon : Shape {
  __device__ unsigned measure(unsigned x) const override { return churn(x, Sides); }
};

__device__ Shape* shapes[2];
__device__ Function table[2] = {light, heavy}, chosen;
__device__ long storage[2];
__device__ inline void* operator new(size_t, long* place) { return place; }

__global__ void builds() {
  shapes[0] = new (&storage[0]) Polygon<3>;
  shapes[1] = new (&storage[1]) Polygon<4>;
  chosen = heavy;
}

void prepare() { builds<<<1, 1>>>(); }
