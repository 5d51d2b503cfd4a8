__device__ int* small_tile() {
  __shared__ int tile[8];
  return tile;
}
__device__ int* large_tile() {
  __shared__ int tile[100];
  return tile;
}
__device__ NOINLINE void fill_small(int x) { small_tile()[thread_id()] = x + thread_id(); }
__device__ NOINLINE void fill_large(int x) { large_tile()[96 + thread_id()] = x * thread_id(); }
