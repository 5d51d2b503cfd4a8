#include "functions.h"

__global__ void compares(int* out) {
  out[0] = 100 + (kept[0] == in_header);
  out[1] = 100 + (kept[1] == in_library);
  out[2] = 100 + (kept[1] == same_body);
}
int main() {}
