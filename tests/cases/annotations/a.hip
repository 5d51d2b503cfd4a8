__device__ __attribute__((annotate("tuned"))) int annotated = 400;

__global__ void reads(int* out) { out[0] = annotated; }
int main() {}
