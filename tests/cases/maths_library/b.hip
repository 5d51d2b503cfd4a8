extern "C" __device__ double __ocml_cos_f64(double);

__global__ void cosine(double* out) { *out = __ocml_cos_f64(*out); }
