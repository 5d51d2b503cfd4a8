__device__ int item_z(), group_y(), group_height(), grid_width(), by_pointer(int*);

__global__ void item(int* out) { out[item_z()] = 100; }
__global__ void group(int* out) { out[0] = 100 + group_y(); }
__global__ void sizes(int* out, char, long) { out[0] = 100 * group_height() + grid_width(); }
__global__ void flat_scratch(int* out) {
  int local = out[3];
  out[0] = by_pointer(opaque(&local));
}
int main() {}
