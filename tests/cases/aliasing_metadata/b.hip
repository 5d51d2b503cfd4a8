#include "copy.h"

__device__ void backwards(int* a, int* b) { carry(a, b); }
