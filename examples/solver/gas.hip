#include "solver.h"

__constant__ double heat_ratio = 1.4, stiffness = 0.1;

__device__ double pressure(Gas gas, Cell cell) {
  double internal = cell.energy - 0.5 * cell.momentum * cell.momentum / cell.density;
  double ideal = (heat_ratio - 1) * internal;
  if (gas == STIFFENED) return ideal - heat_ratio * stiffness;
  if (gas == DISSOCIATING) return ideal * (1 + exp(-5 * cell.density / internal));
  return ideal;
}

__device__ double sound_speed(Gas gas, Cell cell) {
  return sqrt(heat_ratio * (pressure(gas, cell) + (gas == STIFFENED) * stiffness) / cell.density);
}
