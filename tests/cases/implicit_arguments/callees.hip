__device__ NOINLINE int item_z() { return __builtin_amdgcn_workitem_id_z(); }
__device__ NOINLINE int group_y() { return __builtin_amdgcn_workgroup_id_y(); }
__device__ NOINLINE int group_height() { return __builtin_amdgcn_workgroup_size_y(); }
__device__ NOINLINE int grid_width() { return __builtin_amdgcn_grid_size_x(); }
__device__ NOINLINE int by_pointer(int* local) { return *local + 100; }
