__device__ bool tracing() { return false; }
__device__ int divisor() { return 4; }
