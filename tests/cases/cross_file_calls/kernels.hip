__device__ int twice(int);
__device__ int square(int);

__global__ void first(int* out) { out[0] = twice(out[5]) + 1; }
__global__ void second(int* out) { out[0] = square(out[9]) + square(out[2]) + 100; }
__global__ void third(int* out, int three) { out[0] = twice(square(three)) + out[6]; }
int main() {}
