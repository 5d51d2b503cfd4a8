extern "C" {
__device__ NOINLINE int original(int x) { return x * x; }
#ifdef __HIP_DEVICE_COMPILE__
__device__ int other_name(int) __attribute__((alias("original")));
__device__ int weak_name(int) __attribute__((weak, alias("original")));
#endif
}
__device__ int (*kept)(int);

struct Base {
  int value;
  __device__ NOINLINE Base(int);
};
__device__ Base::Base(int x) : value(x + 50) {}

__global__ void keeps(int* out) {
  kept = original;
  out[0] = Base(out[1]).value;
}
