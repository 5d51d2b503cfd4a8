#pragma omp declare target
int default_order() { return 4; }
#pragma omp end declare target
