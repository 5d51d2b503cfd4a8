__device__ int left = 10, right = 20;
__device__ NOINLINE int shift(int x) { return x * 9 + 1; }

template <int> __global__ void twin(int* out) { out[0] = shift(out[4]); }
template <int> __global__ void counter(int* out) {
  static int calls;
  out[0] = 100 + (calls += out[4]);
}
template __global__ void twin<0>(int*);
template __global__ void twin<1>(int*);
template __global__ void counter<0>(int*);
template __global__ void counter<1>(int*);

__global__ void from_left(int* out) { out[0] = left - 2 * right; }
__global__ void from_right(int* out) { out[0] = right - 2 * left; }
__global__ __launch_bounds__(64) void narrow(int* out) { out[0] = shift(out[4]); }
__global__ __launch_bounds__(256) void wide(int* out) { out[0] = shift(out[4]); }
extern "C" __global__ void k(int* out) { out[0] = 77; }
extern "C" __global__ void k_and_a_longer_name(int* out) { out[0] = 77; }
int main() {}
