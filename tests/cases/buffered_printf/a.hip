extern "C" __device__ int printf(const char*, ...);

__device__ long printf_record[16];
using Global = __attribute__((address_space(1))) void*;
extern "C" __device__ __attribute__((used)) Global __printf_alloc(unsigned) { return (Global)printf_record; }

__global__ void first(int* out) { out[0] = 100 + printf("first %d\n", out[1]); }
__global__ void second(int* out) { printf("both %d\n", out[2]); }
__global__ void silent(int* out) { *out = 99; }
int main() {}
