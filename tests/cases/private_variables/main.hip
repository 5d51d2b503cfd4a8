__device__ int next_id(), no_id();
__device__ bool ids_are_off();
static __device__ int (*hook)() = next_id;
__device__ int (*user_hook)() = next_id;
__global__ void first(int* p) {
  if (ids_are_off()) hook = no_id;
  p[0] = hook();
}
__global__ void second(int* p) { p[0] = user_hook(); }
int main() {}
