inline __device__ int in_header(int x) { return x + 1; }
__device__ int in_library(int);
__device__ int same_body(int);
extern __device__ int (*kept[2])(int);
