#ifdef __HIP_DEVICE_COMPILE__
#define NAMED(name) asm(name)
#else
#define NAMED(name)
#endif

__device__ int numbered(int) NAMED("0"), dotted(int) NAMED("kiln.0"), spaced(int) NAMED("a b;c");
__device__ NOINLINE int numbered(int x) { return x + 100; }
__device__ NOINLINE int dotted(int x) { return x + 200; }
__device__ NOINLINE int spaced(int x) { return x + 300; }
extern "C" {
__device__ int größe = 400, define = 500;
}

__global__ void calls(int* out) { out[0] = numbered(out[1]) * dotted(out[2]) + spaced(out[3]); }
__global__ void reads(int* out) { out[0] = größe + define + opaque("@define %0 = !{\"}\n")[out[0]]; }
extern "C" __global__ void ядро(int* out) { out[0] = 99; }
int main() {}
