; trial.rs adds the triple, @churn and @large.

@tile = internal addrspace(3) global [64 x i32] poison, align 16
@scratch = internal addrspace(3) global [16 x i32] poison, align 16
@count = protected addrspace(1) externally_initialized global i32 0
@weights = internal unnamed_addr addrspace(4) constant [4 x i32] [i32 3, i32 5, i32 7, i32 11]
@laws = protected addrspace(1) externally_initialized global [2 x ptr] [ptr @stirred, ptr @weighted]

declare i32 @llvm.amdgcn.workitem.id.x()

define internal i32 @stirred(i32 %x) noinline {
  %y = call i32 @churn(i32 %x)
  %old = atomicrmw add ptr addrspace(3) @scratch, i32 %y monotonic
  ret i32 %old
}

define internal i32 @weighted(i32 %x) noinline {
  %index = and i32 %x, 3
  %place = getelementptr [4 x i32], ptr addrspace(4) @weights, i32 0, i32 %index
  %weight = load i32, ptr addrspace(4) %place
  ret i32 %weight
}

define protected amdgpu_kernel void @tiles(ptr addrspace(1) %out) {
  %thread = call i32 @llvm.amdgcn.workitem.id.x()
  %mine = getelementptr [64 x i32], ptr addrspace(3) @tile, i32 0, i32 %thread
  store i32 %thread, ptr addrspace(3) %mine
  fence syncscope("workgroup") seq_cst
  %first = load i32, ptr addrspace(3) @tile
  store i32 %first, ptr addrspace(1) %out
  ret void
}

define protected amdgpu_kernel void @calls(ptr addrspace(1) %out) {
  %x = atomicrmw add ptr addrspace(1) @count, i32 1 monotonic
  %y = call i32 @large(i32 %x)
  store i32 %y, ptr addrspace(1) %out
  ret void
}

define protected amdgpu_kernel void @dispatches(ptr addrspace(1) %out, i32 %which) {
  %place = getelementptr [2 x ptr], ptr addrspace(1) @laws, i32 0, i32 %which
  %law = load ptr, ptr addrspace(1) %place
  %x = load i32, ptr addrspace(1) @count
  %y = call i32 %law(i32 %x)
  %z = call i32 @large(i32 %y)
  store i32 %z, ptr addrspace(1) %out
  ret void
}
