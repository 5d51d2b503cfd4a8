__device__ int pure(int);
__global__ void k(int* p) { p[0] = pure(p[8]) + pure(p[8]) + p[8]; }
__global__ void l(int* p) { p[0] = pure(p[9]); }
int main() {}
