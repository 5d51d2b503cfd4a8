using Hook = int (*)(int);
__device__ __attribute__((weak)) int hook(int);
__device__ Hook chosen;

__global__ void a_chooses(int* out, long otherwise) { chosen = hook ? hook : (Hook)otherwise; }
__global__ void calls(int* out) { out[0] = chosen(out[4]); }
int main() {}
