int second(int x) { return 10 * x; }
kernel void comes_along(global int* out) { out[0] = 90; }
