extern "C" __device__ int printf(const char*, ...);

__device__ NOINLINE void complain(int x) { printf("bad cell %d\n", x); }
__global__ void through_callee(int* out) { complain(*out); }
__global__ void prints(int* out) { printf("%s: %f\n", "speed", *out * 0.5); }
__global__ void silent(int* out) { *out = 99; }
int main() {}
