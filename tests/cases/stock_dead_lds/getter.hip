__device__ bool use_tiles() { return false; }
