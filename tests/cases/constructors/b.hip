extern __device__ int history;
static __device__ int set_only_by_constructor;

__device__ __attribute__((constructor(101))) static void early() { history = history * 10 + 4; }
__device__ __attribute__((constructor)) static void plain() {
  history = history * 10 + 5;
  set_only_by_constructor = history;
}

__global__ void reads_private(int* out) { out[0] = set_only_by_constructor; }
