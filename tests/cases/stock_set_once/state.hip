__device__ int& order() { static int value; return value; }
__device__ int& trace() { static int value; return value; }
static __device__ int (*hook)(int);
__device__ int twice(int x) { return 2 * x; }
__device__ void set_hook(int (*function)(int)) { hook = function; }
__device__ int call_hook(int x) { return hook ? hook(x) : x; }
