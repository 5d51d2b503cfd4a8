#include <omp.h>

#pragma omp declare target
__attribute__((noinline)) void inner(int* out, int row) {
#pragma omp parallel for
  for (int i = 0; i < 3; i++) out[100 + 3 * row + i] = 100 * omp_get_level() + i;
}
#pragma omp end declare target

void nested(int* out) {
#pragma omp target is_device_ptr(out)
#pragma omp parallel for
  for (int row = 0; row < 4; row++) inner(out, row);
}
void alone(int* out) {
#pragma omp target is_device_ptr(out)
  inner(out, 0);
}
void single(int* out) {
#pragma omp target parallel is_device_ptr(out) num_threads(70)
  {
#pragma omp atomic
    out[0] += omp_get_thread_num();
#pragma omp barrier
#pragma omp single
    out[1] = 100 + omp_get_num_threads();
  }
}
int main() {}
