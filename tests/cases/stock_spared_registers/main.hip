#define FOUR(x) x x x x
__device__ volatile int port;
__device__ NOINLINE void send(int x, int y) {
  if (x > y) { FOUR(FOUR(FOUR(port = x;) port = x;)) }
}
__global__ void squares(int* p) { int x = p[thread_id()], y = x * x; send(x, y); send(x, y); port = x; p[thread_id()] = y; }
__global__ void triples(int* p) { int x = p[thread_id()], y = x * 3; send(x, y); send(x, y); p[thread_id()] = y; }
int main() {}
