#include "tripled.h"

template struct Tripled<int>;
