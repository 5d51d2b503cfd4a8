#include "suite.h"

template <unsigned N> constexpr unsigned salt = N + (N == 42 ? 1000 * EDIT : 0);

template <unsigned N> BOTH unsigned blend(unsigned x) {
  unsigned lanes[N % 5 + 1], sum = 0;
  for (unsigned i = 0; i <= N % 5; i++) lanes[i] = x + i;
  for (unsigned round = 0; round < 500; round++)
    for (unsigned& lane : lanes) lane = (lane ^ lane >> (N % 11 + 5)) * 2654435761u + salt<N>;
  for (unsigned lane : lanes) sum += lane;
  return sum;
}

template <unsigned N> __global__ void blends(unsigned* out) { out[item()] = blend<N>(item()); }

template <unsigned N> void check_from() {
  char name[16];
  snprintf(name, sizeof name, "blends_%u", N);
  check(name, blends<N>, blend<N>);
  if constexpr (N < 99) check_from<N + 1>();
}

int main() { check_from<0>(); }
