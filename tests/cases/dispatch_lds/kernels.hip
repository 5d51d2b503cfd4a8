extern __shared__ int dynamic[];
__device__ int *first_tile(), *second_tile();
__device__ void fill_first(int), fill_second(int), fill_dynamic(int);

__global__ void first_and_dynamic(int* out) {
  fill_first(out[10]);
  fill_dynamic(out[11]);
  barrier();
  out[0] = first_tile()[out[1]] - dynamic[out[1]];
}
__global__ void second_and_own(int* out) {
  __shared__ int own[64];
  own[thread_id()] = 500;
  fill_second(out[12]);
  barrier();
  out[0] = second_tile()[out[1]] + own[out[1]];
}
__global__ void everything(int* out) {
  fill_first(out[13]);
  fill_second(out[14]);
  fill_dynamic(out[15]);
  barrier();
  out[0] = first_tile()[out[0]] + 3 * second_tile()[out[1]] - dynamic[out[2]];
}
int main() {}
