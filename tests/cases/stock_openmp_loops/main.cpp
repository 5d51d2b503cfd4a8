void axpy(int* out) {
#pragma omp target teams distribute parallel for is_device_ptr(out)
  for (int i = 0; i < 100; i++) out[i] += 2 * out[200 + i];
}
void copy(int* out, int n) {
#pragma omp target teams distribute parallel for is_device_ptr(out)
  for (int i = 0; i < n; i++) out[i] = out[200 + i];
}
#pragma omp declare target
static int client[4];
extern "C" { int* __llvm_rpc_client = client; }
#pragma omp end declare target
int main() {}
