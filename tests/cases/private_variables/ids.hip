__device__ int next_id() { static int id = 40; return id++; }
__device__ int no_id() { return -1; }
__device__ bool ids_are_off() { return false; }
