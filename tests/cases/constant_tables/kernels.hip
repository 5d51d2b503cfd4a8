__device__ int prime(int);
__device__ const char* word(int);

__global__ void folds(int* out) { out[0] = 100 * prime(2); }
__global__ void indexes(int* out) { out[0] = 100 * prime(out[1]); }
__global__ void spells(int* out) { out[0] = word(out[0])[out[1]]; }
__global__ void bystander(int* out) { out[0] = 99; }
int main() {}
