extern __shared__ int dynamic[];

__device__ NOINLINE void fill(int x) { dynamic[thread_id()] = x + thread_id(); }
