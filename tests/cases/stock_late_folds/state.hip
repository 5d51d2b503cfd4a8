#include "state.h"
__device__ int& level() { static int value; return value; }
__device__ int& order() { static int value; return value; }
__device__ Config& counted() { static Config value; return value; }
__device__ Config* fixed() { static Config value = {0, 5}; return &value; }
__device__ bool tracing() { return false; }
__device__ int wanted() { return 4; }
