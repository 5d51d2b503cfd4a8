#define KERNEL extern "C" [[clang::amdgpu_kernel, gnu::visibility("protected")]] void
using Buffer = __attribute__((address_space(1))) int*;

[[gnu::visibility("protected")]] extern volatile int history;

struct Recorded {
  int value;
  Recorded(int digit) : value(history = history * 10 + digit) {}
};
