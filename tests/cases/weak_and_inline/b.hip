#include "uses.h"

__device__ int overridden() { return 200; }
__device__ __attribute__((weak)) int weak_twice() { return 210; }
__device__ inline NOINLINE int inline_twice() { return opaque(220); }
__device__ int weak_variable = 230;
USES(from_b)
