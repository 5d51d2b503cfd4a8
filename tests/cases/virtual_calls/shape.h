struct Shape {
  __device__ virtual int area(int scale) const = 0;
};
extern __device__ Shape* current;
extern __device__ long storage[4];
__device__ inline void* operator new(size_t, void* place) { return place; }
