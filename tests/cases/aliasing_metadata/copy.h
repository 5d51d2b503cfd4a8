static __device__ void carry(int* __restrict to, const int* __restrict from) {
  to[0] = from[0] + 100;
  to[1] = from[1] + 100;
}
