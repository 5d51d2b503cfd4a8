source_filename = "kernels"
target datalayout = "e-p:64:64-p1:64:64-p2:32:32-p3:32:32-p4:64:64-p5:32:32-p6:32:32-p7:160:256:256:32-p8:128:128-p9:192:256:256:32-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024-v2048:2048-n32:64-S32-A5-G1-ni:7:8:9"
target triple = "amdgcn-amd-amdhsa"

%struct.Pair = type { i32, float }

@total = protected addrspace(1) externally_initialized global i32 5, align 4
@table = external hidden addrspace(1) global [2 x ptr], align 8
@weights = internal unnamed_addr addrspace(4) constant [4 x i32] [i32 2, i32 3, i32 5, i32 7], align 4
@own = internal addrspace(3) global [16 x %struct.Pair] undef, align 8

define protected amdgpu_kernel void @direct(ptr addrspace(1) %out, i32 %x) #0 {
  %place = getelementptr inbounds [16 x %struct.Pair], ptr addrspace(3) @own, i32 0, i32 %x
  store volatile i32 %x, ptr addrspace(3) %place, align 8
  %staged = call i32 @stage(i32 %x)
  %result = call i32 @twice(i32 %staged)
  store i32 %result, ptr addrspace(1) %out, align 4
  ret void
}

define protected amdgpu_kernel void @indirect(ptr addrspace(1) %out, i32 %x) #0 {
  %slot = getelementptr inbounds [2 x ptr], ptr addrspace(1) @table, i32 0, i32 %x
  %callee = load volatile ptr, ptr addrspace(1) %slot, align 8
  %result = call i32 %callee(i32 %x)
  store i32 %result, ptr addrspace(1) %out, align 4
  ret void
}

define protected amdgpu_kernel void @sums(i32 %x) #0 {
  %place = getelementptr inbounds [4 x i32], ptr addrspace(4) @weights, i32 0, i32 %x
  %weight = load i32, ptr addrspace(4) %place, align 4
  %doubled = call i32 @twice(i32 %weight)
  %old = atomicrmw add ptr addrspace(1) @total, i32 %doubled monotonic, align 4
  ret void
}

declare hidden i32 @stage(i32) #1

declare hidden i32 @twice(i32) #1

attributes #0 = { nounwind "amdgpu-flat-work-group-size"="1,256" "target-cpu"="gfx90a" }
attributes #1 = { nounwind "target-cpu"="gfx90a" }

!llvm.module.flags = !{!0}

!0 = !{i32 1, !"amdhsa_code_object_version", i32 500}
