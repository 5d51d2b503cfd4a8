source_filename = "debug"
target datalayout = "e-p:64:64-p1:64:64-p2:32:32-p3:32:32-p4:64:64-p5:32:32-p6:32:32-p7:160:256:256:32-p8:128:128-p9:192:256:256:32-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024-v2048:2048-n32:64-S32-A5-G1-ni:7:8:9"
target triple = "amdgcn-amd-amdhsa"

define protected amdgpu_kernel void @first(ptr addrspace(1) %cell) !dbg !4 {
  store i32 1, ptr addrspace(1) %cell, align 4, !dbg !11
  ret void, !dbg !12
}

define protected amdgpu_kernel void @second(ptr addrspace(1) %cell) !dbg !13 {
  store i32 2, ptr addrspace(1) %cell, align 4, !dbg !16
  ret void, !dbg !16
}

!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2, !3}

!0 = distinct !DICompileUnit(language: DW_LANG_C11, file: !1, isOptimized: true, runtimeVersion: 0, emissionKind: FullDebug, nameTableKind: None)
!1 = !DIFile(filename: "debug.c", directory: "/build", checksumkind: CSK_MD5, checksum: "0123456789abcdef0123456789abcdef")
!2 = !{i32 7, !"Dwarf Version", i32 5}
!3 = !{i32 2, !"Debug Info Version", i32 3}
!4 = distinct !DISubprogram(name: "first", scope: !1, file: !1, line: 20, type: !5, scopeLine: 21, spFlags: DISPFlagDefinition | DISPFlagOptimized, unit: !0, retainedNodes: !7)
!5 = !DISubroutineType(types: !6)
!6 = !{null, !9}
!7 = !{!8}
!8 = !DILocalVariable(name: "cell", arg: 1, scope: !4, file: !1, line: 20, type: !9)
!9 = !DIDerivedType(tag: DW_TAG_typedef, name: "Cell", file: !1, line: 3, baseType: !10)
!10 = !DIDerivedType(tag: DW_TAG_pointer_type, baseType: null, size: 64)
!11 = !DILocation(line: 22, column: 9, scope: !4)
!12 = !DILocation(line: 300, column: 1, scope: !4)
!13 = distinct !DISubprogram(name: "second", scope: !1, file: !1, line: 400, type: !5, scopeLine: 400, spFlags: DISPFlagDefinition | DISPFlagOptimized, unit: !0, retainedNodes: !14)
!14 = !{!15}
!15 = !DILocalVariable(name: "cell", arg: 1, scope: !13, file: !1, line: 400, type: !9)
!16 = !DILocation(line: 401, column: 9, scope: !13)
