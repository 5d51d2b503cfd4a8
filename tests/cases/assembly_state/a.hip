__global__ void a_sets(int* out) { asm volatile(".set WIDTH, 12"); }
__global__ void b_tests(int* out) {
  int value;
  asm volatile(".ifdef WIDTH\n v_mov_b32 %0, WIDTH\n .else\n v_mov_b32 %0, 1\n .endif" : "=v"(value));
  out[0] = value;
}
int main() {}
