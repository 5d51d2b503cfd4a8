__device__ inline __attribute__((always_inline)) int count_down(int from) {
  asm volatile("{\n .reg .pred more;\n AGAIN:\n sub.s32 %0, %0, 3;\n setp.gt.s32 more, %0, 0;\n @more bra AGAIN;\n}"
               : "+r"(from));
  return from;
}

__global__ void first(int* out) { out[0] = count_down(out[1]); }
__global__ void second(int* out) { out[0] = count_down(out[2]) + count_down(out[3]); }
int main() {}
