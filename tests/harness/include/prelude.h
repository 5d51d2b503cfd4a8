// What tests need of the HIP and CUDA headers, which take seconds to parse.
#pragma once

#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __managed__ __attribute__((managed))
#define __launch_bounds__(threads) __attribute__((launch_bounds(threads)))
#define NOINLINE __attribute__((noinline))

typedef __SIZE_TYPE__ size_t;
struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

#ifdef __HIP__
#undef __launch_bounds__
#define __launch_bounds__(threads) __attribute__((amdgpu_flat_work_group_size(1, threads)))
extern "C" int __hipPushCallConfiguration(dim3, dim3, size_t = 0, void* = nullptr);
extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, size_t, void*);
#define thread_id() __builtin_amdgcn_workitem_id_x()
#define block_id() __builtin_amdgcn_workgroup_id_x()
#define barrier()                                          \
  (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), \
   __builtin_amdgcn_s_barrier(), __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"))
#else
extern "C" unsigned __cudaPushCallConfiguration(dim3, dim3, size_t = 0, void* = nullptr);
extern "C" int cudaLaunchKernel(const void*, dim3, dim3, void**, size_t, void*);
#define thread_id() __nvvm_read_ptx_sreg_tid_x()
#define block_id() __nvvm_read_ptx_sreg_ctaid_x()
#define barrier() __syncthreads()
#endif

// The optimiser cannot see through this.
template <class T> __device__ inline __attribute__((always_inline)) T opaque(T value) {
  volatile T copy = value;
  return copy;
}

__device__ inline __attribute__((always_inline)) int atomic_add(int* place, int value) {
  return __atomic_fetch_add(place, value, __ATOMIC_RELAXED);
}

#if defined(__HIP_DEVICE_COMPILE__)
// Makes a function need more registers than a kernel assumes of a callee that it can't see.
#define RESERVE_REGISTERS() asm volatile("" ::: "v100", "s70")
#else
#define RESERVE_REGISTERS()
#endif
