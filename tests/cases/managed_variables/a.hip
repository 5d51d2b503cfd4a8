__managed__ int shared_with_host = 5;
static __managed__ long private_to_file[4] = {1, 2, 3, 4};

__global__ void grows(int* out) { shared_with_host += private_to_file[*out]; }
int main() { return shared_with_host + private_to_file[1]; }
