#include "suite.h"

__device__ NOINLINE int announce(const char* who, unsigned value) {
  return printf("result %s says %u\n", who, value);
}
