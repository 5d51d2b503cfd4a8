#pragma omp declare target
int triple(int x) { return 3 * x; }
void in_parallel(int* out) {
#pragma omp parallel for
  for (int i = 0; i < 9; i++) out[i] = 300 + i;
}
#pragma omp end declare target
