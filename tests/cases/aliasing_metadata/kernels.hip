__device__ void forwards(int*, int*), backwards(int*, int*);

__global__ void there_and_back(int* out) {
  int *a = out + out[3], *b = out + out[9];
  forwards(a, b);
  backwards(opaque(a), opaque(b));
}
__global__ void bystander(int* out) { out[0] = 99; }
int main() {}
