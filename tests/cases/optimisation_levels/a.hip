__device__ int total;
__device__ int mix(int);
static __device__ int local(int x) { return x + 5; }

__global__ void adds(int* out) { out[0] = total = local(mix(out[3])); }
__global__ void reads(int* out) {
  __shared__ int tile[8];
  tile[thread_id()] = total + thread_id();
  barrier();
  out[1] = tile[2] + mix(block_id());
}
int main() {}
