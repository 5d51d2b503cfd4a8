#include "shape.h"

__global__ void calls(int* out) { out[0] = current->area(out[2]); }
__global__ void bystander(int* out) { out[0] = 99; }
int main() {}
