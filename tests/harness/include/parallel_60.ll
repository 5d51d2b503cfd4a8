; LLVM 22 starts a parallel region by this name, with one more argument.
define hidden void @__kmpc_parallel_60(ptr %place, i32 %thread, i32 %if, i32 %threads, i32 %bind, ptr %region, ptr %wrapper, ptr %arguments, i64 %count, i32 %strict) alwaysinline convergent {
  call void @__kmpc_parallel_51(ptr %place, i32 %thread, i32 %if, i32 %threads, i32 %bind, ptr %region, ptr %wrapper, ptr %arguments, i64 %count)
  ret void
}
