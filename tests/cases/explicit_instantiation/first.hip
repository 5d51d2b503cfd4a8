#include "tripled.h"

__global__ void constructs(int* out) { out[1] = Tripled<int>(out[0]).value; }
int main() {}
