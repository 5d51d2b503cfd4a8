#include "busy.h"

__device__ float doubled(float x) { return x + x; }
__global__ void wide(float* p) { p[thread_id()] = step(p + thread_id(), busy(p + thread_id(), 1)); }
int main() {}
