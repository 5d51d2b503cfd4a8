__device__ int twice(int x) { return 2 * x; }
__device__ NOINLINE int square(int x) { return x * x; }
