extern "C" __device__ int printf(const char*, ...);

__global__ void third(int* out) { printf("both %d\n", out[3]); }
__global__ void fourth(int* out) { printf("fourth %d %d\n", out[4], out[5]); }
