#define USES(name)                 \
  __global__ void name(int* out) { \
    out[0] = overridden();         \
    out[1] = weak_twice();         \
    out[2] = inline_twice();       \
    out[3] = weak_variable;        \
  }
