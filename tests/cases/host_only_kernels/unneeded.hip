__device__ int unneeded_variable = 4;
__global__ void unneeded_kernel(int* out) { *out = 60 + unneeded_variable; }
