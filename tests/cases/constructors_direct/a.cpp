#include "kernel.h"

volatile int history = 1;
static Recorded first(2);

[[gnu::destructor]] static void undo() { history = -history; }

KERNEL reads_history(Buffer out) { out[0] = history; }
KERNEL reads_first(Buffer out) { out[0] = first.value; }
