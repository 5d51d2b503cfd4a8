source_filename = "library"
target datalayout = "e-p:64:64-p1:64:64-p2:32:32-p3:32:32-p4:64:64-p5:32:32-p6:32:32-p7:160:256:256:32-p8:128:128-p9:192:256:256:32-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024-v2048:2048-n32:64-S32-A5-G1-ni:7:8:9"
target triple = "amdgcn-amd-amdhsa"

@table = hidden addrspace(1) global [2 x ptr] [ptr @negate, ptr @count], align 8
@calls = internal addrspace(1) global i32 0, align 4
@tile = internal addrspace(3) global [64 x i32] undef, align 16

define hidden i32 @twice(i32 %x) #0 {
  %result = shl nsw i32 %x, 1
  ret i32 %result
}

define internal i32 @negate(i32 %x) #0 {
  %result = sub i32 0, %x
  ret i32 %result
}

define internal i32 @count(i32 %x) #0 {
  %old = atomicrmw add ptr addrspace(1) @calls, i32 %x monotonic, align 4
  ret i32 %old
}

define hidden i32 @stage(i32 %v0) #1 {
  %s0 = lshr i32 %v0, 3
  %x0 = xor i32 %s0, %v0
  %v1 = mul i32 %x0, 1001
  %s1 = lshr i32 %v1, 4
  %x1 = xor i32 %s1, %v1
  %v2 = mul i32 %x1, 1003
  %s2 = lshr i32 %v2, 5
  %x2 = xor i32 %s2, %v2
  %v3 = mul i32 %x2, 1005
  %s3 = lshr i32 %v3, 6
  %x3 = xor i32 %s3, %v3
  %v4 = mul i32 %x3, 1007
  %s4 = lshr i32 %v4, 7
  %x4 = xor i32 %s4, %v4
  %v5 = mul i32 %x4, 1009
  %s5 = lshr i32 %v5, 8
  %x5 = xor i32 %s5, %v5
  %v6 = mul i32 %x5, 1011
  %s6 = lshr i32 %v6, 9
  %x6 = xor i32 %s6, %v6
  %v7 = mul i32 %x6, 1013
  %s7 = lshr i32 %v7, 3
  %x7 = xor i32 %s7, %v7
  %v8 = mul i32 %x7, 1015
  %s8 = lshr i32 %v8, 4
  %x8 = xor i32 %s8, %v8
  %v9 = mul i32 %x8, 1017
  %s9 = lshr i32 %v9, 5
  %x9 = xor i32 %s9, %v9
  %v10 = mul i32 %x9, 1019
  %s10 = lshr i32 %v10, 6
  %x10 = xor i32 %s10, %v10
  %v11 = mul i32 %x10, 1021
  %s11 = lshr i32 %v11, 7
  %x11 = xor i32 %s11, %v11
  %v12 = mul i32 %x11, 1023
  %s12 = lshr i32 %v12, 8
  %x12 = xor i32 %s12, %v12
  %v13 = mul i32 %x12, 1025
  %s13 = lshr i32 %v13, 9
  %x13 = xor i32 %s13, %v13
  %v14 = mul i32 %x13, 1027
  %s14 = lshr i32 %v14, 3
  %x14 = xor i32 %s14, %v14
  %v15 = mul i32 %x14, 1029
  %s15 = lshr i32 %v15, 4
  %x15 = xor i32 %s15, %v15
  %v16 = mul i32 %x15, 1031
  %s16 = lshr i32 %v16, 5
  %x16 = xor i32 %s16, %v16
  %v17 = mul i32 %x16, 1033
  %s17 = lshr i32 %v17, 6
  %x17 = xor i32 %s17, %v17
  %v18 = mul i32 %x17, 1035
  %s18 = lshr i32 %v18, 7
  %x18 = xor i32 %s18, %v18
  %v19 = mul i32 %x18, 1037
  %s19 = lshr i32 %v19, 8
  %x19 = xor i32 %s19, %v19
  %v20 = mul i32 %x19, 1039
  %s20 = lshr i32 %v20, 9
  %x20 = xor i32 %s20, %v20
  %v21 = mul i32 %x20, 1041
  %place = getelementptr inbounds [64 x i32], ptr addrspace(3) @tile, i32 0, i32 %v0
  store volatile i32 %v21, ptr addrspace(3) %place, align 4
  ret i32 %v21
}

attributes #0 = { nounwind "target-cpu"="gfx90a" }
attributes #1 = { noinline nounwind "target-cpu"="gfx90a" }

!llvm.module.flags = !{!0}

!0 = !{i32 1, !"amdhsa_code_object_version", i32 500}
