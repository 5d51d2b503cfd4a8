struct Opaque;
extern __device__ int unsized[];
extern __device__ Opaque incomplete;
__device__ int last_word(Opaque&);

__global__ void sums(int* out) { out[0] = unsized[4] + unsized[5] + unsized[6] + unsized[7] + unsized[out[0]]; }
__global__ void completes(int* out) { out[0] = last_word(incomplete); }
int main() {}
