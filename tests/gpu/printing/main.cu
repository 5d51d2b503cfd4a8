#include "suite.h"

__device__ int announce(const char*, unsigned);

// A device's printf returns the number of arguments that it read.
__global__ void prints(unsigned* out) {
  out[item()] = item() ? churn(item(), 1) : printf("result prints %d %.1f %s\n", EDIT, 2.5, "text");
}
__global__ void delegates(unsigned* out) { out[item()] = item() ? churn(item(), 2) : announce("callee", 42); }

int main() {
  check("prints", prints, [](unsigned i) { return i ? churn(i, 1) : 3; });
  check("delegates", delegates, [](unsigned i) { return i ? churn(i, 2) : 2; });
}
