static __device__ int local(int x) { return x * 7; }
__device__ int mix(int x) { return local(x) ^ 21; }
