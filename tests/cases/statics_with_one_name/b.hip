#define STEP 2
#include "twin.h"

void launch_b() { launch(); }
