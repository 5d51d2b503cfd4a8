extern "C" __device__ double __ocml_sin_f64(double);
extern "C" __device__ float __ocml_exp_f32(float);

__global__ void sine(double* out) { *out = __ocml_sin_f64(*out); }
__global__ void growth(float* out) { *out = __ocml_exp_f32(*out); }
int main() {}
