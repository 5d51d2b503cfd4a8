#define STEP 3
#include "twin.h"

void launch_c() { launch(); }
