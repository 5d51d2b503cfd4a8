#pragma omp declare target
volatile int seed = 400;
struct Built {
  int value;
  Built() : value(seed + 1) {}
};
Built built;
#pragma omp end declare target

void reads(int* out) {
#pragma omp target is_device_ptr(out)
  out[0] = built.value;
}
void doubles(int* out) {
#pragma omp target is_device_ptr(out)
  out[0] = built.value *= 2;
}
int main() {}
