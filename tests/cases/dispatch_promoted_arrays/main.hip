#include <large.h>

__shared__ int words[64];

__device__ NOINLINE int look_up(int x) { return words[large<11>(x) & 63]; }

__global__ __launch_bounds__(64) void promotes(int* out) {
  struct {
    short wide;
    char narrow;
  } pairs[4];
  for (int i = 0; i < 4; i++) pairs[i].wide = out[i], pairs[i].narrow = out[i + 9];
  pairs[out[0]].wide = 3;
  for (int i = 0; i < 64; i++) words[i] = 1000 + i;
  barrier();
  out[100] = look_up(pairs[out[1]].wide) + pairs[out[2]].narrow;
}
int main() {}
