#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#ifndef EDIT
#define EDIT 0
#endif

#pragma omp declare target
constexpr unsigned ITEMS = 1 << 22, ROW = 1024, TEAM = 128, SWEEPS = 64;
extern unsigned offset;
unsigned churn(unsigned, unsigned), results[ITEMS];
inline unsigned greater(unsigned a, unsigned b) { return a > b ? a : b; }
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

// Each team fills a tile, and reads it backwards after a barrier.
void exchanges() {
#pragma omp target teams num_teams(ITEMS / TEAM) thread_limit(TEAM)
  {
    unsigned tile[TEAM];
#pragma omp parallel num_threads(TEAM)
    {
      unsigned first = omp_get_team_num() * TEAM;
#pragma omp for
      for (unsigned i = 0; i < TEAM; i++) tile[i] = churn(first + i, 5);
#pragma omp for
      for (unsigned i = 0; i < TEAM; i++) results[first + i] = tile[TEAM - 1 - i];
    }
  }
}
// Little work between many barriers.
void sweeps() {
#pragma omp target teams distribute
  for (unsigned row = 0; row < ITEMS / ROW; row++) {
#pragma omp parallel
    for (unsigned sweep = 0; sweep < SWEEPS; sweep++) {
#pragma omp for
      for (unsigned i = row * ROW; i < (row + 1) * ROW; i++) results[i] = sweep ? results[i] + i : 0;
    }
  }
}
void reduces_rows() {
#pragma omp target teams distribute
  for (unsigned row = 0; row < ITEMS / ROW; row++) {
    unsigned most = 0;
#pragma omp parallel for reduction(max : most)
    for (unsigned i = row * ROW; i < (row + 1) * ROW; i++) most = greater(most, churn(i, 7));
#pragma omp parallel for
    for (unsigned i = row * ROW; i < (row + 1) * ROW; i++) results[i] = most;
  }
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
  check("exchanges", exchanges, [](unsigned i) { return churn(i ^ (TEAM - 1), 5); });
  check("sweeps", sweeps, [](unsigned i) { return i * (SWEEPS - 1); });
  check("reduces_rows", reduces_rows, [](unsigned i) {
    unsigned most = 0;
    for (unsigned at = 0; at < ROW; at++) most = greater(most, churn(i / ROW * ROW + at, 7));
    return most;
  });
  check("reduces", reduces, [](unsigned i) { return churn(i, 3); });
  for (unsigned result : results) sum -= result;
  if (sum) fprintf(stderr, "reduces: the sum is wrong\n"), exit(1);
}
