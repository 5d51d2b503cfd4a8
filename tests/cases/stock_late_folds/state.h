struct Config { int debug, calls; };
__device__ int &level(), &order(), wanted();
__device__ Config &counted(), *fixed();
__device__ bool tracing();
