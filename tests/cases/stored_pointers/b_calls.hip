#include "slots.h"

__global__ void b_direct(int* out) { out[0] = direct(out[8]); }
__global__ void b_integer(int* out) { out[0] = ((Function)(as_integer - 1))(out[8]); }
__global__ void b_callee(int* out) { out[0] = (*through_pointer)(out[8]); }
__global__ void b_returned(int* out) { out[0] = exchanged(out[8]); }
__global__ void b_copied(int* out) { out[0] = copied.function(out[8]); }
__global__ void bystander(int* out) { out[0] = 99; }
int main() {}
