__device__ void for_each(int* p, int (*f)(int)) { p[thread_id()] = f(p[8 + thread_id()]); }
