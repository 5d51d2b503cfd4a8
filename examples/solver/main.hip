#include <cstdio>
#include <utility>

#include "solver.h"

int main() {
  Cell *now, *next, middle;
  if (hipMalloc(&now, CELLS * sizeof(Cell)) || hipMalloc(&next, CELLS * sizeof(Cell))) {
    std::fputs("this program needs an AMD GPU\n", stderr);
    return 1;
  }
  Sweep sweep = choose_sweep(IDEAL, VAN_LEER, HLL);
  initialise<<<CELLS / BLOCK, BLOCK>>>(now);
  for (int step = 0; step < 4000; step++) {
    sweep<<<CELLS / BLOCK, BLOCK>>>(now, next, 0.2);
    apply_boundary<<<CELLS / BLOCK, BLOCK>>>(next);
    std::swap(now, next);
  }
  if (hipMemcpy(&middle, now + CELLS / 2, sizeof middle, hipMemcpyDeviceToHost)) return 1;
  std::printf("density at the membrane: %f\n", middle.density);
}
