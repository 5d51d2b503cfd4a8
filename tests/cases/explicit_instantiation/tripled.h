template <class T> struct Tripled {
  T value;
  __device__ NOINLINE Tripled(T x) : value(x * 3) {}
};
