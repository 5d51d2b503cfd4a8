#include <large.h>

#include "shape.h"

__device__ int apply(int (*function)(int), int x) { return function(x); }
__device__ int measure(const Shape& shape, int x) { return shape.area(x); }
__device__ int small(int x) { return x + 100; }
__device__ NOINLINE int kept_apart(int x) { return large<11>(x); }
__device__ int Square::area(int x) const { return x * x * 100; }
__device__ NOINLINE int Blob::area(int x) const { return large<13>(x); }
