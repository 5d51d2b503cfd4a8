#define STEP 2
#include "twin.h"

void launch_b(), launch_c();
int main() { launch(), launch_b(), launch_c(); }
