// Holds ninety values at once.
__device__ inline __attribute__((always_inline)) float busy(const volatile float* in, float sum) {
  float held[90];
#pragma unroll
  for (int i = 0; i < 90; i++) held[i] = in[i];
#pragma unroll
  for (int i = 89; i >= 0; i--) sum = sum * held[i] + held[i / 2];
  return sum;
}

__device__ float doubled(float), step(const float*, float);
