#include "functions.h"

__device__ int (*kept[2])(int);
__device__ int in_library(int x) { return x * 3; }
__device__ int same_body(int x) { return x * 3; }

__global__ void keeps(int* out) {
  kept[0] = in_header;
  kept[1] = in_library;
}
