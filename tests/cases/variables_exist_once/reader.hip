#include "state.h"

__global__ void reader(int* out) {
  out[0] = everyones;
  out[1] = file_static();
  out[2] = function_static();
  out[3] = Holder<int>::get();
  out[4] = inline_variable;
}
int main() {}
