#include "uses.h"

__device__ __attribute__((weak)) int overridden() { return 100; }
__device__ __attribute__((weak)) int weak_twice() { return 110; }
__device__ inline NOINLINE int inline_twice() { return opaque(120); }
__device__ __attribute__((weak)) int weak_variable = 130;
USES(from_a)
int main() {}
