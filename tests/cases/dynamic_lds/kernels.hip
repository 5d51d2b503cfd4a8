extern __shared__ int dynamic[];
extern __shared__ __attribute__((aligned(64))) int another_name[];
__device__ void fill(int);

__global__ void bare(int* out) {
  fill(out[60]);
  barrier();
  out[0] = dynamic[out[1]];
}
__global__ void after_static(int* out) {
  __shared__ short own[11];
  own[thread_id()] = 500 + thread_id();
  fill(out[60]);
  barrier();
  out[0] = another_name[out[0]] + own[out[0]];
}
int main() {}
