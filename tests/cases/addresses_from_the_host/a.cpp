#define EXPORTED extern "C" [[gnu::visibility("protected")]]
using Buffer = __attribute__((address_space(1))) int*;

EXPORTED int callback(int x) {
  asm volatile("v_mov_b32 v60, 0" ::: "v60");
  return x + 100;
}
EXPORTED int (*address_of_callback)(int);
int (*address_of_callback)(int);

EXPORTED [[clang::amdgpu_kernel]] void calls(Buffer out) { out[0] = address_of_callback(out[6]); }
EXPORTED [[clang::amdgpu_kernel]] void compares(Buffer out) { out[0] = 100 + (address_of_callback == callback); }
