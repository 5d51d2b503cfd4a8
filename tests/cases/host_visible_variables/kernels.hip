extern __constant__ int coefficients[4];
extern __device__ int tuning, *pointer;
extern __device__ char aligned[3];
extern __device__ const char* greeting;

__global__ void polynomial(int* out) { out[0] = coefficients[2] * tuning + coefficients[out[0]]; }
__global__ void through_pointers(int* out) { out[0] = (*pointer += 2) + greeting[1]; }
__global__ void alignment(int* out) { out[0] = 100 + opaque((size_t)aligned) % 256; }
int main() {}
