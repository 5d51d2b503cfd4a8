struct Shape {
  __device__ virtual int area(int) const = 0;
};
struct Square : Shape {
  __device__ int area(int) const override;
};
struct Blob : Shape {
  __device__ int area(int) const override;
};
