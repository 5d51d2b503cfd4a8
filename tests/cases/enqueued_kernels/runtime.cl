int enqueue(void) __asm("__enqueue_kernel_basic");
int enqueue(void) { return 0; }
