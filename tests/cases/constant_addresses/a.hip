struct Node {
  const Node* next;
  int value;
};
static __device__ const int table[4] = {5, 6, 7, 8};
static __device__ const Node last = {nullptr, 2}, head = {&last, 1};
__device__ const void* kept[4];

__device__ const int* local_table() {
  static const int values[3] = {1, 2, 3};
  return values;
}
__device__ NOINLINE const void* same(const void* pointer) { return opaque(pointer); }

__global__ void compares(int* out) {
  out[0] = 100 + (kept[0] == &table[1]);
  out[1] = 100 + (kept[1] == &last);
  out[2] = 100 + (kept[2] == local_table());
  out[3] = 100 + (kept[3] == &head);
}
__global__ void keeps(int* out) {
  kept[0] = &table[out[0]];
  kept[1] = head.next;
  kept[2] = local_table();
  kept[3] = same(&head);
}
int main() {}
