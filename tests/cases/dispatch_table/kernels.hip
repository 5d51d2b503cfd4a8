__device__ int multiply(int), position(int), framed(int), sized(int);
__device__ int (*table[])(int) = {multiply, position, framed, sized};
__device__ int& state(int index) {
  __shared__ int words[40];
  return words[index];
}

template <bool Trace> __global__ __launch_bounds__(256) void run(int* out) {
  __shared__ int trace[Trace ? 24 : 1];
  state(1) = out[20];
  state(2) = out[21];
  for (int i = 0; i < out[3]; i++) {
    if (Trace) trace[i] = 1000 * i;
    barrier();
    out[100 + i] = table[i](out[i]) + (Trace ? trace[opaque(i)] : 0);
  }
  out[0] = state(0);
}
template __global__ void run<false>(int*);
template __global__ void run<true>(int*);
int main() {}
