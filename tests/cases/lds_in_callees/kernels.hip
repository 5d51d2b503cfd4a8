__device__ int *small_tile(), *large_tile();
__device__ void fill_small(int), fill_large(int);

__global__ void small_only(int* out) {
  fill_small(out[50]);
  barrier();
  out[0] = small_tile()[out[1]];
}
__global__ void large_and_own(int* out) {
  __shared__ int own[64];
  own[thread_id()] = 500;
  fill_large(out[50]);
  barrier();
  out[0] = large_tile()[96 + out[1]] + own[out[1]];
}
__global__ void all_three(int* out) {
  __shared__ long own[16];
  own[thread_id()] = 700;
  fill_small(out[40]);
  fill_large(out[30]);
  barrier();
  out[0] = small_tile()[out[0]] + large_tile()[96 + out[2]] + own[out[1]];
}
int main() {}
