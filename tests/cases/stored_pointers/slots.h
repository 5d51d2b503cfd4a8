using Function = int (*)(int);
struct Box {
  int padding[6];
  Function function;
};
extern __device__ Function direct, exchanged, *through_pointer;
extern __device__ size_t as_integer;
extern __device__ Box copied;
