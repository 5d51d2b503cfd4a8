int printf(constant char*, ...);

// Older compilers number each file's formats from 1, so that the stock link confuses them.
#if __clang_major__ >= 22
kernel void third(global int* out) { printf("third %d\n", out[4]); }
#endif
