#pragma omp declare target
int triple(int);
void in_parallel(int*);
#pragma omp end declare target

void spmd(int* out) {
#pragma omp target teams distribute parallel for is_device_ptr(out)
  for (int i = 0; i < 150; i++) out[i] = 100 + i;
}
void serial(int* out) {
#pragma omp target is_device_ptr(out)
  out[0] = triple(out[40]);
}
void generic(int* out) {
#pragma omp target is_device_ptr(out)
  {
    int shared = triple(out[30]);
#pragma omp parallel for
    for (int i = 0; i < 70; i++) out[100 + i] = shared + i;
    out[0] = out[169];
  }
}
void parallel_in_callee(int* out) {
#pragma omp target is_device_ptr(out)
  in_parallel(out);
}
int main() {}
