#include <large.h>

extern __shared__ int dynamic[];

__device__ int* first_tile() {
  __shared__ int first[8];
  return first;
}
__device__ int* second_tile() {
  __shared__ int second[100];
  return second;
}
__device__ NOINLINE void fill_first(int x) { first_tile()[thread_id()] = large<11>(x + thread_id()); }
__device__ NOINLINE void fill_second(int x) { second_tile()[thread_id()] = large<13>(x + thread_id()); }
__device__ NOINLINE void fill_dynamic(int x) { dynamic[thread_id()] = large<17>(x + thread_id()); }
