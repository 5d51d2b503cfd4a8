#pragma omp declare target
int counter = 5;
static int hidden = 6;
const int table[3] = {70, 80, 90};
int& hidden_of_a() { return hidden; }
#pragma omp end declare target

void writes(int* out) {
#pragma omp target is_device_ptr(out)
  counter += out[20], hidden += table[out[0]];
}
int main() {}
