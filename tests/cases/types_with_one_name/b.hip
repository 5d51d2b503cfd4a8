namespace {
struct Item {
  long key[3];
  int value;
};
}
__device__ int other_value(void* items, int index) { return ((Item*)items)[index].value; }
