// Debian 12's HIP headers are from 2022, and use names that clang 20 dropped.
#pragma once
#if __clang_major__ >= 20
#define __AMDGCN_WAVEFRONT_SIZE 64
#define __llvm_amdgcn_rcp_f16(half) (_Float16(1) / (half))
#define __llvm_amdgcn_rcp_2f16(pair) (__half2{1, 1} / (pair))
#endif

#include <hip/hip_runtime.h>

#if __clang_major__ >= 20
extern "C" __device__ __forceinline__ void __atomic_work_item_fence(__cl_mem_fence_flags, __memory_order,
                                                                    __memory_scope scope) {
  scope == __memory_scope_work_group ? __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup")
                                     : __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "");
}
#endif
