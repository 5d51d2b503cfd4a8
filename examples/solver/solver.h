// A one-dimensional gas solver. Like many real ones, it has a kernel for every combination of
// its options, and keeps its physics in a file of its own.
#pragma once
#include <hip/hip_runtime.h>

constexpr int BLOCK = 256, CELLS = 16 * BLOCK, GHOSTS = 2;

struct Cell {
  double density, momentum, energy;
};

enum Gas { IDEAL, STIFFENED, DISSOCIATING, GASES };
enum Limiter { FIRST_ORDER, MINMOD, VAN_LEER, SMOOTH, LIMITERS };
enum Scheme { RUSANOV, HLL, SCHEMES };

__device__ double pressure(Gas, Cell);
__device__ double sound_speed(Gas, Cell);

using Sweep = void (*)(const Cell* in, Cell* out, double step);
Sweep choose_sweep(Gas, Limiter, Scheme);
__global__ void initialise(Cell*);
__global__ void apply_boundary(Cell*);
