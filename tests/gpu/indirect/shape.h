#include "suite.h"

struct Shape {
  __device__ virtual unsigned measure(unsigned) const = 0;
};
using Function = unsigned (*)(unsigned);

extern __device__ Shape* shapes[2];
extern __device__ Function table[2], chosen;
BOTH unsigned light(unsigned), heavy(unsigned);
void prepare();
