target datalayout = "e-p:64:64-p1:64:64-p2:32:32-p3:32:32-p4:64:64-p5:32:32-p6:32:32-p7:160:256:256:32-p8:128:128-p9:192:256:256:32-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024-v2048:2048-n32:64-S32-A5-G1-ni:7:8:9"
target triple = "amdgcn-amd-amdhsa"

@absent = extern_weak addrspace(1) global i32
@present = weak protected addrspace(1) global i32 7

define protected amdgpu_kernel void @tests_absent(ptr addrspace(1) %out) {
  %null = icmp eq ptr addrspace(1) @absent, null
  %result = select i1 %null, i32 100, i32 200
  store i32 %result, ptr addrspace(1) %out
  ret void
}

define protected amdgpu_kernel void @reads_present(ptr addrspace(1) %out) {
  %value = load i32, ptr addrspace(1) @present
  store i32 %value, ptr addrspace(1) %out
  ret void
}
