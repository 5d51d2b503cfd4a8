#include "shape.h"

__device__ Shape* current;
__device__ long storage[4];

struct Square : Shape {
  int side;
  __device__ Square(int side) : side(side) {}
  __device__ int area(int scale) const override {
    RESERVE_REGISTERS();
    return side * side * scale;
  }
};

__global__ void builds(int* out) { current = new (storage) Square(out[6]); }
