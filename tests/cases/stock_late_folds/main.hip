#include "state.h"
__global__ void a_sets(int* p) {
  order() = wanted();
  if (tracing()) level() = p[1];
  counted().calls += p[2];
}
__global__ void uses(int* p) {
  p[0] = order() + (fixed() ? fixed()->calls : 0) + (level() || counted().debug ? p[7] : 0);
}
int main() {}
