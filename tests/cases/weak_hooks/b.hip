__device__ int hook(int x) {
  RESERVE_REGISTERS();
  return x + 30;
}
