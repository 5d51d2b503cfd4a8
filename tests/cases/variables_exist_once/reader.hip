#include "state.h"

__global__ void reader(int* out) {
  out[0] = everyones;
  out[1] = file_static();
  out[2] = function_static();
  out[3] = Holder<int>::get();
  out[4] = inline_variable;
}

// With so many users, a variable does not keep them in one unit.
#define OTHER(n) \
  __global__ void other##n(int* out) { out[n] = file_static() + function_static() + Holder<int>::get(); }
OTHER(1) OTHER(2) OTHER(3) OTHER(4) OTHER(5) OTHER(6) OTHER(7)
int main() {}
