extern __managed__ int shared_with_host;

__global__ void reads(int* out) { *out = shared_with_host; }
