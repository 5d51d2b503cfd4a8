static __device__ int up(int x) { return x + 100; }
static __device__ int down(int x) { return x - 100; }
static __device__ int scale(int x) { return x * 100; }
__device__ NOINLINE int apply(int (*function)(int), int x) { return function(x); }

__global__ void chooses(int* out) { out[0] = apply(out[0] > 3 ? up : down, out[1]); }
__global__ void passes(int* out) { out[0] = apply(scale, out[1]); }
__global__ void bystander(int* out) { out[0] = 99; }
int main() {}
