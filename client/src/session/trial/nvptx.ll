; trial.rs adds the triple, @churn and @large.

@tile = internal addrspace(3) global [64 x i32] undef, align 16
@count = addrspace(1) externally_initialized global i32 0
@weights = internal unnamed_addr addrspace(4) constant [4 x i32] [i32 3, i32 5, i32 7, i32 11]

declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()

define ptx_kernel void @tiles(ptr %out) {
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %mine = getelementptr [64 x i32], ptr addrspace(3) @tile, i32 0, i32 %thread
  store volatile i32 %thread, ptr addrspace(3) %mine
  %first = load volatile i32, ptr addrspace(3) @tile
  store i32 %first, ptr %out
  ret void
}

define ptx_kernel void @calls(ptr %out) {
  %x = atomicrmw add ptr addrspace(1) @count, i32 1 monotonic
  %y = call i32 @large(i32 %x)
  store i32 %y, ptr %out
  ret void
}

define ptx_kernel void @weighs(ptr %out, i32 %which) {
  %place = getelementptr [4 x i32], ptr addrspace(4) @weights, i32 0, i32 %which
  %weight = load i32, ptr addrspace(4) %place
  %count = load i32, ptr addrspace(1) @count
  %x = add i32 %weight, %count
  %y = call i32 @churn(i32 %x)
  store i32 %y, ptr %out
  ret void
}
