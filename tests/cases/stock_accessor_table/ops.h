struct Ops { int (*rate)(int); };
__device__ Ops& ops();
__device__ int other_rate(int);
