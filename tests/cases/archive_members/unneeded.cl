int has_default(void) { return 600; }
kernel void stays_out(global int* out) { out[0] = 91; }
