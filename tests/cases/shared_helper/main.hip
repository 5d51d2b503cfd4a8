__device__ __attribute__((noinline)) int square(int x) { return x * x; }
__global__ void first(int* p) { p[0] = square(7); }
__global__ void second(int* p) { p[0] = square(8); }
int main() {}
