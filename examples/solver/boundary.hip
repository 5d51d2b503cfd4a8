#include "solver.h"

constexpr double LEAST_DENSITY = 1e-9;

// Sod's shock tube.
__global__ void initialise(Cell* cells) {
  int i = blockIdx.x * BLOCK + threadIdx.x;
  cells[i] = i < CELLS / 2 ? Cell{1, 0, 2.5} : Cell{0.125, 0, 0.25};
}

__global__ void apply_boundary(Cell* cells) {
  int i = blockIdx.x * BLOCK + threadIdx.x;
  int inside = min(max(i, GHOSTS), CELLS - GHOSTS - 1);
  if (i == inside) return;
  cells[i] = cells[inside];
  cells[i].density = fmax(cells[i].density, LEAST_DENSITY);
}
