extern "C" {
__device__ int named_only_in_asm = 321;
}

__device__ NOINLINE int high_registers(int x) {
  asm volatile("v_mov_b32 v60, %0\n v_add_u32 %0, 7, v60" : "+v"(x) : : "v60");
  return x;
}

__global__ void clobbers(int* out) { out[0] = high_registers(out[4]); }
__global__ void quotes(int* out) {
  int value;
  asm volatile("v_mov_b32 %0, 55 ; \"@quoted\" !1 #0 } %%x" : "=v"(value));
  out[0] = value;
}
__global__ void names_a_symbol(int* out) {
  int value;
  asm volatile(
      "s_getpc_b64 s[20:21]\n"
      "s_add_u32 s20, s20, named_only_in_asm@rel32@lo+4\n"
      "s_addc_u32 s21, s21, named_only_in_asm@rel32@hi+12\n"
      "s_load_dword %0, s[20:21], 0\n"
      "s_waitcnt lgkmcnt(0)"
      : "=s"(value) : : "s20", "s21", "scc");
  out[0] = value;
}
int main() {}
