#include <large.h>

__device__ int plain(int), deep(int), greedy(int);

__device__ NOINLINE int left(int x) {
  volatile int frame[30];
  frame[x] = large<19>(x);
  return deep(x) + plain(x) + frame[x];
}
__device__ NOINLINE int right(int x) { return large<23>(x) ^ greedy(x); }

__global__ void whole_tree(int* out) {
  int mine = out[thread_id()];
  out[100 + thread_id()] = left(mine) + right(mine) + mine;
}
__global__ void one_leaf(int* out) { out[0] = plain(out[1]); }
int main() {}
