extern "C" __device__ double __ocml_sin_f64(double);
extern "C" __device__ float __ocml_exp_f32(float);

__global__ void sine(double* out) { *out = __ocml_sin_f64(*out); }
// This needs a control library that newer compilers no longer link.
#if __clang_major__ < 22
__global__ void growth(float* out) { *out = __ocml_exp_f32(*out); }
#endif
int main() {}
