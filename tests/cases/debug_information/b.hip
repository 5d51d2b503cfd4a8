#include "common.h"

__global__ void edited(int* out) { out[0] = 99; }
