struct Table { size_t count; void* symbols; };
extern "C" { __constant__ Table __hipstdpar_symbol_indirection_table; }

__global__ void first(int* out) { out[0] = 1; }
__global__ void second(int* out) { out[0] = 2; }
int main() {}
