__device__ int even_steps(int);
__device__ NOINLINE int odd_steps(int n) { return n ? opaque(even_steps(n - 1)) + 1 : 200; }
