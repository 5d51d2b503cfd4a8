#include "suite.h"

BOTH unsigned inlined(unsigned), called(unsigned), descend(unsigned, unsigned), framed(unsigned);
BOTH __attribute__((weak)) unsigned overridden(unsigned) { return 0; }

__global__ void inlines(unsigned* out) { out[item()] = inlined(item()) + EDIT; }
__global__ void calls(unsigned* out) { out[item()] = called(item()); }
__global__ void calls_twice(unsigned* out) { out[item()] = called(framed(item())); }
__global__ void recurses(unsigned* out) { out[item()] = descend(item(), block_id() % 4); }
__global__ void resolves(unsigned* out) { out[item()] = overridden(item()); }

int main() {
  check("inlines", inlines, [](unsigned i) { return inlined(i) + EDIT; });
  check("calls", calls, called);
  check("calls_twice", calls_twice, [](unsigned i) { return called(framed(i)); });
  check("recurses", recurses, [](unsigned i) { return descend(i, i / BLOCK % 4); });
  check("resolves", resolves, [](unsigned i) { return churn(i, 4); });
}
