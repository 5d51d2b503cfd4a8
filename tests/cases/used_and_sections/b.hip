static __device__ __attribute__((used)) int marked_static = 50;
static __device__ __attribute__((used)) int kept_static() { return ++marked_static; }

__global__ void calls_static(int* out) { out[0] = kept_static(); }
