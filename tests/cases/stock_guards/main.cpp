#pragma omp declare target
__attribute__((noinline)) int first(int x) {
  static int kept = x;
  return kept;
}
#pragma omp end declare target
template <int N> void reads(int* out) {
#pragma omp target is_device_ptr(out)
  out[0] = first(out[N]) + 100;
  if constexpr (N > 1) reads<N - 1>(out);
}
int main() { reads<9>(nullptr); }
