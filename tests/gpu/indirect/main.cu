#include "shape.h"

__global__ void virtual_call(unsigned* out) { out[item()] = shapes[block_id() % 2]->measure(item()); }
__global__ void from_table(unsigned* out) { out[item()] = table[block_id() % 2](item()); }
__global__ void from_kernel(unsigned* out) { out[item()] = chosen(item()) + (chosen == heavy); }
__global__ void bystander(unsigned* out) { out[item()] = churn(item(), EDIT); }

int main() {
  prepare();
  check("virtual_call", virtual_call, [](unsigned i) { return churn(i, 3 + i / BLOCK % 2); });
  check("from_table", from_table, [](unsigned i) { return i / BLOCK % 2 ? heavy(i) : light(i); });
  check("from_kernel", from_kernel, [](unsigned i) { return heavy(i) + 1; });
  check("bystander", bystander, [](unsigned i) { return churn(i, EDIT); });
}
