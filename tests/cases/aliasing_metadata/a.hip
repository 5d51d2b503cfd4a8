#include "copy.h"

__device__ void forwards(int* a, int* b) { carry(b, a); }
