void sum(int* out) {
  int total = 0;
#pragma omp target parallel for reduction(+ : total) map(total) is_device_ptr(out)
  for (int i = 1; i < 200; i++) total += out[i];
}
void largest(int* out) {
#pragma omp target is_device_ptr(out)
  {
    int most = 0;
#pragma omp parallel for reduction(max : most)
    for (int i = 1; i < 200; i++) most = out[i] * i > most ? out[i] * i : most;
    out[0] = most;
  }
}
int main() {}
