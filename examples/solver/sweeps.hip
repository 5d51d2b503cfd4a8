#include <utility>

#include "solver.h"

static __device__ Cell operator+(Cell a, Cell b) {
  return {a.density + b.density, a.momentum + b.momentum, a.energy + b.energy};
}
static __device__ Cell operator*(double s, Cell a) { return {s * a.density, s * a.momentum, s * a.energy}; }
static __device__ Cell operator-(Cell a, Cell b) { return a + -1 * b; }

template <Limiter limiter> __device__ double limit(double a, double b) {
  if (limiter == FIRST_ORDER || a * b <= 0) return 0;
  if (limiter == MINMOD) return fabs(a) < fabs(b) ? a : b;
  return limiter == VAN_LEER ? 2 * a * b / (a + b) : a * tanh(b / a);
}

template <Limiter limiter> __device__ Cell slope(const Cell* cell) {
  Cell a = cell[0] - cell[-1], b = cell[1] - cell[0];
  return {limit<limiter>(a.density, b.density), limit<limiter>(a.momentum, b.momentum),
          limit<limiter>(a.energy, b.energy)};
}

static __device__ Cell flux(Gas gas, Cell cell) {
  double velocity = cell.momentum / cell.density, p = pressure(gas, cell);
  return velocity * cell + Cell{0, p, p * velocity};
}

// The flux between `cell` and the next one.
template <Gas gas, Limiter limiter, Scheme scheme> __device__ Cell face(const Cell* cell) {
  Cell left = cell[0] + 0.5 * slope<limiter>(cell), right = cell[1] - 0.5 * slope<limiter>(cell + 1);
  double slow = fmin(0.0, left.momentum / left.density - sound_speed(gas, left));
  double fast = fmax(0.0, right.momentum / right.density + sound_speed(gas, right));
  if (scheme == RUSANOV) fast = fmax(fast, -slow), slow = -fast;
  return 1 / (fast - slow) * (fast * flux(gas, left) - slow * flux(gas, right) + slow * fast * (right - left));
}

template <Gas gas, Limiter limiter, Scheme scheme>
__global__ __launch_bounds__(BLOCK) void sweep(const Cell* in, Cell* out, double step) {
  int i = blockIdx.x * BLOCK + threadIdx.x;
  if (i < GHOSTS || i >= CELLS - GHOSTS) return;
  out[i] = in[i] - step * (face<gas, limiter, scheme>(in + i) - face<gas, limiter, scheme>(in + i - 1));
}

template <int... n> Sweep choose(int index, std::integer_sequence<int, n...>) {
  Sweep all[] = {sweep<Gas(n % GASES), Limiter(n / GASES % LIMITERS), Scheme(n / GASES / LIMITERS)>...};
  return all[index];
}

Sweep choose_sweep(Gas gas, Limiter limiter, Scheme scheme) {
  int index = gas + GASES * (limiter + LIMITERS * scheme);
  return choose(index, std::make_integer_sequence<int, GASES * LIMITERS * SCHEMES>());
}
