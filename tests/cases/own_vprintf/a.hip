static __device__ int calls;

extern "C" __device__ NOINLINE int vprintf(int* count, int step) { return *count += step; }

__global__ void a_counts(int* out) { out[0] = vprintf(&calls, out[4]); }
__global__ void b_reads(int* out) { out[0] = calls; }
int main() {}
