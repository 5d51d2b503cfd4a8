#include <large.h>
__device__ int leaf(int);
__device__ NOINLINE int pure(int x) { return large<1>(leaf(x)); }
__device__ int (*table[])(int) = {pure};
