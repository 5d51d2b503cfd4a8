alignas(64) __device__ int unsized[16] = {10, 20, 30, 40, 50, 60, 70, 80};
struct Opaque {
  long words[3];
};
__device__ Opaque incomplete = {{100, 200, 300}};
__device__ int last_word(Opaque& opaque) { return opaque.words[2]; }
__device__ char empty[0];
