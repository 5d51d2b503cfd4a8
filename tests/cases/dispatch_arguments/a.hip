#include <large.h>

struct Wide {
  int words[24];
};
static __device__ NOINLINE Wide by_value(Wide wide, int unused, short narrow) {
  wide.words[narrow] = large<11>(wide.words[1]);
  return wide;
}
static __device__ NOINLINE int by_reference(const int& x, int always_seven) { return large<13>(x) * always_seven; }
static __device__ NOINLINE int any_space(int* place) { return *place = large<17>(*place); }

__global__ void structures(int* out) { out[100] = by_value(*(Wide*)out, 0, out[2]).words[3] + by_reference(out[4], 7); }
__global__ void spaces(int* out) {
  __shared__ int shared;
  int local = shared = out[5];
  out[100] = any_space(&local) + any_space(&shared) + any_space(out) + by_reference(local, 7);
  out[101] = by_value(*(Wide*)out, 1, 2).words[2];
}
int main() {}
