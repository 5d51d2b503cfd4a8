typedef struct { int size; } ndrange_t;

kernel void launches(global int* out, queue_t queue) {
  ndrange_t range = {1};
  enqueue_kernel(queue, 0, range, ^{ out[0] = 5; });
}
kernel void plain(global int* out) { out[0] = 6; }
