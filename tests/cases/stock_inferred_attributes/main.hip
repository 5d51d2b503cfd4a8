__device__ int pure(int);
__global__ void k(int* p) { int x = pure(p[8]); p[0] = x + p[8]; }
__global__ void l(int* p) { p[0] = pure(p[9]); }
int main() {}
