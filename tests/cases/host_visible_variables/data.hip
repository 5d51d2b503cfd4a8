__constant__ int coefficients[4] = {11, 12, 13, 14};
__device__ int tuning = 55;
__device__ int only_the_host_reads = 3;
alignas(256) __device__ char aligned[3] = {1, 2, 3};
__device__ int* pointer = &tuning;
__device__ const char* greeting = "hello";
static __constant__ int static_but_set_by_host = 17;

void* address_for_host() { return &static_but_set_by_host; }
__global__ void uses_static(int* out) { out[0] = static_but_set_by_host; }
