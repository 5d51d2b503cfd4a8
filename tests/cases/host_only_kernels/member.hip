__global__ void in_archive(int* out) { *out = 80; }
