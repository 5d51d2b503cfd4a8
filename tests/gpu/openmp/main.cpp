#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#ifndef EDIT
#define EDIT 0
#endif

#pragma omp declare target
constexpr unsigned ITEMS = 1 << 22, ROW = 1024;
extern unsigned offset;
unsigned churn(unsigned, unsigned), results[ITEMS];
#pragma omp end declare target

void spmd() {
#pragma omp target teams distribute parallel for
  for (unsigned i = 0; i < ITEMS; i++) results[i] = churn(i, EDIT);
}
void generic() {
#pragma omp target teams distribute
  for (unsigned row = 0; row < ITEMS / ROW; row++) {
    unsigned salt = churn(row, 1);
#pragma omp parallel for
    for (unsigned i = row * ROW; i < (row + 1) * ROW; i++) results[i] = churn(i, salt);
  }
}
void reads_variable() {
#pragma omp target teams distribute parallel for
  for (unsigned i = 0; i < ITEMS; i++) results[i] = churn(i, offset);
}
unsigned sum;
void reduces() {
  unsigned total = 0;
#pragma omp target teams distribute parallel for reduction(+ : total)
  for (unsigned i = 0; i < ITEMS; i++) total += results[i] = churn(i, 3);
  sum = total;
}

template <class Expected> void check(const char* name, void (*region)(), Expected expected) {
  double best = 1e9;
  for (int launch = 0; launch < 10; launch++) {
    double start = omp_get_wtime();
    region();
    double took = omp_get_wtime() - start;
    if (took < best) best = took;
  }
#pragma omp target update from(results)
  unsigned hash = 0;
  for (unsigned result : results) hash = hash * 31 + result;
  for (unsigned i = 0; i < ITEMS; i += 4099)
    if (results[i] != expected(i)) fprintf(stderr, "%s: item %u is wrong\n", name, i), exit(1);
  printf("result %s %08x\ntime %s %f\n", name, hash, name, best * 1e3);
}

int main() {
  check("spmd", spmd, [](unsigned i) { return churn(i, EDIT); });
  check("generic", generic, [](unsigned i) { return churn(i, churn(i / ROW, 1)); });
#pragma omp target
  offset += 4;
  check("reads_variable", reads_variable, [](unsigned i) { return churn(i, 9); });
  check("reduces", reduces, [](unsigned i) { return churn(i, 3); });
  for (unsigned result : results) sum -= result;
  if (sum) fprintf(stderr, "reduces: the sum is wrong\n"), exit(1);
}
