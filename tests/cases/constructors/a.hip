__device__ int history = 1;

__device__ __attribute__((constructor(200))) static void late() { history = history * 10 + 2; }
__device__ __attribute__((constructor)) static void plain() { history = history * 10 + 3; }
__device__ __attribute__((destructor)) static void undo() { history = -history; }

__global__ void reads_history(int* out) { out[0] = history; }
int main() {}
