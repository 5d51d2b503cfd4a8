#include "suite.h"

BOTH unsigned inlined(unsigned x) { return churn(x, 1); }
BOTH NOINLINE unsigned called(unsigned x) { return churn(x, 2); }
BOTH unsigned descend(unsigned x, unsigned depth) {
  return depth ? churn(descend(x + 1, depth - 1), depth) ^ x : x;
}
BOTH NOINLINE unsigned framed(unsigned x) {
  volatile unsigned frame[32];
  for (unsigned i = 0; i < 32; i++) frame[i] = x * i;
  return churn(frame[x % 32], 3);
}
BOTH unsigned overridden(unsigned x) { return churn(x, 4); }
