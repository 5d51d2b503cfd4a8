__device__ int &order(), &trace(), twice(int), call_hook(int);
__device__ void set_hook(int (*)(int));
__global__ void a_sets_order(int* p) { order() = 4; }
__global__ void a_sets_hook(int* p) { set_hook(twice); }
__global__ void hooked(int* p) { p[0] = call_hook(p[70]); }
__global__ void traces(int* p) { p[0] = 90 + (trace() = p[1]); }
__global__ void traces_too(int* p) { p[0] = 90 + (trace() = p[2]); }
__global__ void uses(int* p) {
  int sum = 100;
  for (int i = 0; i < order(); i++) sum += p[9 + i];
  p[0] = sum;
}
int main() {}
