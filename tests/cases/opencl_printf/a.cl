int printf(constant char*, ...);

__attribute__((visibility("protected"))) global int printf_record[16];
__attribute__((used)) global char* __printf_alloc(unsigned size) { return (global char*)printf_record; }

kernel void first(global int* out) { out[0] = 100 + printf("first %d\n", out[1]); }
kernel void second(global int* out) { printf("second %d %d\n", out[2], out[3]); }
kernel void silent(global int* out) { *out = 99; }
