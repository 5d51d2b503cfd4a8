#include <large.h>

extern "C" __device__ int printf(const char*, ...);

__device__ NOINLINE int report(int x) { return printf("value %d\n", large<11>(x)); }
__device__ NOINLINE int relay(int x) { return report(large<13>(x)) + 1; }
__device__ int (*hook)(int) = relay;

__global__ void direct(int* out) { *out = report(*out); }
__global__ void relayed(int* out) { *out = relay(*out); }
__global__ void hooked(int* out) { *out = hook(*out); }
int main() {}
