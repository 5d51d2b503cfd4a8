#include "busy.h"

__device__ NOINLINE float step(const float* in, float x) { return doubled(busy(in, x)); }
__device__ float (*steps[])(const float*, float) = {step};
