__device__ __attribute__((used)) int marked = 4;
static __device__ __attribute__((used)) int marked_static = 5;
__device__ __attribute__((section("tuning"))) int in_section = 6;
extern "C" __device__ __attribute__((used, visibility("default"))) int exported_function(int x) { return x + marked; }
__device__ __attribute__((used)) int kept_function(int x) { return x + in_section; }

__global__ void calls_exported(int* out) { out[0] = exported_function(out[9]); }
__global__ void calls_kept(int* out) { out[0] = kept_function(out[9]); }
int main() {}
