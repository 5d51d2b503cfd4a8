__device__ int seed = 4;

struct Built {
  int value;
  __device__ Built() : value(seed * 10) {}
};
__device__ Built built;

__global__ void reads(int* out) { out[0] = built.value; }
__global__ void bystander(int* out) { out[0] = 99; }
int main() {}
