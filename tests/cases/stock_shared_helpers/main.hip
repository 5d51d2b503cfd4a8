__device__ int helper(int), power(const int*, int), hungry(const volatile int*, int);
[[noreturn]] __device__ void fail(int*, int);
__global__ void one(int* p) { p[0] = helper(p[8]); }
__global__ void two(int* p) { p[0] = helper(p[9]) + 1; }
__global__ void square(int* p) { p[0] = power(p + 8, 2); }
__global__ void fifth(int* p) { p[0] = power(p + 8, 5); }
__global__ __launch_bounds__(64) void narrow(int* p) { p[0] = hungry(p + 8, p[1]); }
__global__ void wide(int* p) { p[0] = hungry(p + 9, p[2]); }
__global__ void checks(int* p) { p[1] ? void(p[0] = 70) : fail(p, 3); }
__global__ void checks_too(int* p) { p[2] ? void(p[0] = 71) : fail(p, 4); }
int main() {}
