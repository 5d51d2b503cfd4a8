static __device__ int count;
namespace {
__device__ NOINLINE int bump(int by) { return count += by * STEP; }
}
static __global__ void step(int* out) { out[0] = bump(out[7]); }
static __global__ void peek(int* out) { out[0] = 100 + count; }
static void launch() {
  step<<<1, 1>>>(nullptr);
  peek<<<1, 1>>>(nullptr);
}
