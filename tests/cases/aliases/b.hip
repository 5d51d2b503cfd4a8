extern "C" __device__ int other_name(int), weak_name(int);
extern __device__ int (*kept)(int);

__global__ void through_aliases(int* out) {
  out[0] = other_name(out[5]);
  out[1] = 100 + (kept == weak_name);
}
int main() {}
