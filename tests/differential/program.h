// One tiny program, in each programming model. Each file of it defines a PART_ and includes this.
#if defined(__HIP__) || defined(__CUDA__)
#define DEVICE __device__
#define KERNEL(name, body) extern "C" __global__ void name(float* p) { body; }
#elif defined(_OPENMP)
#define DEVICE
#define KERNEL(name, body) extern "C" void name(float* p) { _Pragma("omp target is_device_ptr(p)") { body; } }
#else
#define DEVICE
#define KERNEL(name, body) \
  extern "C" __attribute__((amdgpu_kernel, visibility("protected"))) void name(float* p) { body; }
#endif

#pragma omp begin declare target
extern "C" DEVICE float helper(float);
extern "C" DEVICE float discouraged(float) __attribute__((warning("prefer helper")));
extern DEVICE int counter;

#if defined(PART_a)
__attribute__((visibility("protected"))) DEVICE int counter = 5;
#elif defined(PART_c)
DEVICE float helper(float x) { return x * x + 1; }
#elif defined(PART_w)
__attribute__((noinline)) DEVICE float discouraged(float x) { return x * 3; }
#endif
#pragma omp end declare target

#if defined(PART_a)
// It shares nothing, so both links must give it the same instructions.
KERNEL(alone, for (int i = 0; i < (int)p[0]; i++) p[i + 1] = p[i] / p[i + 2] + p[i] * 3)
KERNEL(caller, *p = helper(*p) + counter++)
#if defined(__HIP__) || !defined(__AMDGCN__)
int main() {}
#endif
#elif defined(PART_b)
KERNEL(second, p[1] = 2)
#elif defined(PART_d)
KERNEL(spare, p[2] = 4)
#elif defined(PART_w)
KERNEL(warned, *p = discouraged(*p))
#endif
