float weight(float distance) { return exp(-distance * distance); }

float never_called(float x) { return tgamma(x); }

kernel void report(global const float *values) { printf("first %f\n", log(values[0])); }
