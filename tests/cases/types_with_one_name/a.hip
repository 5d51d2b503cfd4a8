namespace {
struct Item {
  int key, value;
};
}
__device__ int other_value(void*, int);

__global__ void both(int* out) { out[0] = 100 * ((Item*)out)[out[1]].value + other_value(out, out[1]); }
__global__ void bystander(int* out) { out[0] = 99; }
int main() {}
