#include "kernel.h"

[[gnu::init_priority(200)]] static Recorded early(3);
static Recorded last(4);

KERNEL reads_last(Buffer out) { out[0] = last.value - early.value; }
