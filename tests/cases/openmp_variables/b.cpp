#pragma omp declare target
extern int counter;
static int hidden = 7;
int& hidden_of_a();
#pragma omp end declare target

void reads(int* out) {
#pragma omp target is_device_ptr(out)
  out[0] = counter, out[1] = hidden_of_a(), out[2] = hidden++;
}
