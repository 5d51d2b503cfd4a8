#include <large.h>

__device__ int& state(int index);

__device__ int multiply(int x) { return state(0) = large<11>(x + state(1)); }
__device__ int position(int x) {
  /* registers */
  return large<13>(x) + __builtin_amdgcn_workitem_id_y() + __builtin_amdgcn_workgroup_id_z();
}
__device__ int framed(int x) {
  volatile int frame[50];
  frame[x % 50] = large<17>(x);
  return frame[x % 50] + state(2);
}
__device__ int sized(int x) { return large<19>(x) + __builtin_amdgcn_workgroup_size_y(); }
