__device__ int odd_steps(int);
__device__ NOINLINE int even_steps(int n) { return n ? opaque(odd_steps(n - 1)) + 1 : 100; }
__device__ int fib(int n) { return n < 2 ? n : opaque(fib(n - 1)) + opaque(fib(n - 2)); }
__device__ NOINLINE int leaf(int n) { return opaque(n) * 90; }

__global__ void fibonacci(int* out) { out[0] = fib(out[9]); }
__global__ void parity(int* out) { out[0] = even_steps(out[6]); }
__global__ void shallow(int* out) { out[0] = leaf(out[1]); }
int main() {}
