int for_the_host(int x) { return x + 500; }
#pragma omp declare target to(for_the_host) indirect

#pragma omp declare target
int framed(int x) {
  volatile int frame[40];
  frame[x] = x;
  return frame[x] * 100;
}
int (*chosen)(int);
#pragma omp end declare target

void a_stores(int* out) {
#pragma omp target is_device_ptr(out)
  chosen = out[0] ? framed : for_the_host;
}
void b_invoke(int* out) {
#pragma omp target teams distribute parallel for is_device_ptr(out)
  for (int i = 0; i < 8; i++) out[i] = chosen(i + 1);
}
void c_absent(int* out) {
#pragma omp target is_device_ptr(out)
  out[0] = 99;
}
int main() {}
