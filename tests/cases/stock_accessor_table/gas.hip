#include "ops.h"
static __device__ int gas_rate(int i) {
  volatile int work[500];
  work[i] = i + 101;
  return work[i];
}
__device__ int other_rate(int i) { return i + 200; }
__device__ Ops& ops() {
  static Ops gas = {gas_rate};
  return gas;
}
