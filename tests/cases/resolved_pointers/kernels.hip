#include "shape.h"

__device__ int apply(int (*)(int), int), measure(const Shape&, int), small(int), kept_apart(int);

__global__ void inlined_pointer(int* out) { out[0] = apply(small, out[1]); }
__global__ void called_pointer(int* out) { out[0] = apply(kept_apart, out[1]); }
__global__ void inlined_virtual(int* out) { out[0] = measure(Square(), out[1]); }
__global__ void called_virtual(int* out) { out[0] = measure(Blob(), out[1]); }
int main() {}
