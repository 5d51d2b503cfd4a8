#include "ops.h"
__global__ void k(int* p) { p[0] = ops().rate(p[8]); }
__global__ void l(int* p) { p[0] = ops().rate(p[9]) + 1; }
__global__ void setup(int* p) { p[0] = 99; }
int main() {}
