__global__ void target(int* out) { out[0] = 99; }
__device__ void (*entry)(int*) = target;
__device__ void (*copy)(int*) = target;

__global__ void compares(int* out) { out[0] = 100 + (entry == copy); }
int main() {}
