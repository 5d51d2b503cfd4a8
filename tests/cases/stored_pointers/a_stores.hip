#include "slots.h"

__device__ Function direct, exchanged, behind_pointer, *through_pointer = &behind_pointer;
__device__ size_t as_integer;
__device__ Box copied;

template <int Register> __device__ int heavy(int x) {
  __shared__ int tile[Register];
  volatile int frame[Register];
  asm volatile("" ::: "v90");
  if (Register > 3) asm volatile("" ::: "v110", "s80");
  frame[x % Register] = tile[x % Register] = x + Register;
  barrier();
  return frame[x % Register] * tile[opaque(x) % Register];
}

__device__ NOINLINE void put(Function* place, Function function) { *place = function; }
__device__ NOINLINE Function choose(int x) { return x ? heavy<16> : nullptr; }

__global__ void a_direct(int*) { direct = heavy<2>; }
__global__ void a_integer(int*) { as_integer = (size_t)heavy<4> + 1; }
__global__ void a_callee(int*) { put(through_pointer, heavy<8>); }
__global__ void a_returned(int* in) { __atomic_exchange_n(&exchanged, choose(*in), __ATOMIC_RELAXED); }
__global__ void a_copied(int* in) {
  Box box = {};
  box.padding[*in] = 1;
  box.function = heavy<32>;
  __builtin_memcpy(&copied, opaque(&box), sizeof box);
}
