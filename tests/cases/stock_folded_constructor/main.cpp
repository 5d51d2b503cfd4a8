#pragma omp declare target
int default_order();
static const int order = default_order();
#pragma omp end declare target
void sums(int* out) {
#pragma omp target teams distribute parallel for is_device_ptr(out)
  for (int i = 0; i < 100; i++)
    for (int k = 0; k < order; k++) out[i] += out[200 + i + k];
}
void scales(int* out) {
#pragma omp target teams distribute parallel for is_device_ptr(out)
  for (int i = 0; i < 100; i++) out[i] *= order;
}
int main() {}
