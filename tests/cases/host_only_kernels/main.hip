__global__ void in_archive(int*);
template <class T> __global__ void instantiated_by_launch(T* out) { *out = 70 + sizeof(T); }
template <class F> __global__ void apply(int* out, F f) { *out = f(*out); }

int main() {
  in_archive<<<1, 1>>>(nullptr);
  instantiated_by_launch<int><<<1, 1>>>(nullptr);
  apply<<<1, 1>>>(nullptr, [] __device__(int x) { return x + 90; });
}
