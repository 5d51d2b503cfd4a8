void axpy(int* out) {
#pragma omp target teams distribute parallel for is_device_ptr(out)
  for (int i = 0; i < 100; i++) out[i] += 2 * out[200 + i];
}
void copy(int* out, int n) {
#pragma omp target teams distribute parallel for is_device_ptr(out)
  for (int i = 0; i < n; i++) out[i] = out[200 + i];
}
void smooth(int* out) {
#pragma omp target is_device_ptr(out)
  {
    out[0] = out[300];
#pragma omp parallel
    {
#pragma omp for
      for (int i = 1; i < 100; i++) out[i] += out[200 + i];
#pragma omp for
      for (int i = 1; i < 100; i++) out[100 + i] = out[100 - i];
    }
  }
}
int main() {}
