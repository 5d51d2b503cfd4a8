double dot(double* a, double* b, int n) {
  double sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum) map(to : a[:n], b[:n])
  for (int i = 0; i < n; i++) sum += a[i] * b[i];
  return sum;
}
int smallest(int* a, int n) {
  int least = 1 << 30;
#pragma omp target teams distribute parallel for reduction(min : least) map(to : a[:n])
  for (int i = 0; i < n; i++) least = a[i] < least ? a[i] : least;
  return least;
}
int main() {}
