extern __device__ int everyones;
__device__ int& file_static();
inline __device__ int& function_static() {
  static int value = 9;
  return value;
}
template <class T> struct Holder {
  static __device__ T& get() {
    static T value;
    return value;
  }
};
inline __device__ int inline_variable = 7;
