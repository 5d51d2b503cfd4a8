int first(int);
__attribute__((weak)) int has_default(void) { return 500; }

kernel void needs_first(global int* out) { out[0] = first(out[2]); }
kernel void uses_default(global int* out) { out[0] = has_default(); }
