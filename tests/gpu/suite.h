// Runs a kernel, checks its results against the host's, and times it. Only the few runtime
// functions that this needs are declared, so that the programs compile in a moment.
#pragma once
#include <prelude.h>
#include <stdio.h>
#include <stdlib.h>

// Each program has one kernel that uses this, in its main file.
#ifndef EDIT
#define EDIT 0
#endif

extern "C" {
__device__ int printf(const char*, ...);
int cudaMalloc(void**, size_t);
int cudaMemset(void*, int, size_t);
int cudaMemcpy(void*, const void*, size_t, int kind);
int cudaMemcpyToSymbol(const void*, const void*, size_t, size_t offset = 0, int kind = 1);
int cudaMemcpyFromSymbol(void*, const void*, size_t, size_t offset = 0, int kind = 2);
int cudaDeviceSynchronize();
int cudaGetLastError();
int cudaEventCreate(void**);
int cudaEventRecord(void*, void* stream = nullptr);
int cudaEventElapsedTime(float*, void*, void*);
const char* cudaGetErrorString(int);
}

constexpr unsigned BLOCK = 256, ITEMS = 1 << 20;

#define BOTH __host__ __device__
#define TRY(call) \
  if (int error = (call)) fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(error)), exit(1)

__device__ inline unsigned item() { return block_id() * BLOCK + thread_id(); }

// Enough work for a kernel's time to be its own, and not the launch's.
BOTH inline unsigned churn(unsigned x, unsigned salt) {
  for (unsigned round = 0; round < 1000; round++) x = (x ^ x >> 13) * 2654435761u + salt;
  return x;
}

inline void expect(const char* name, unsigned found, unsigned expected) {
  if (found != expected) fprintf(stderr, "%s: %u in place of %u\n", name, found, expected), exit(1);
}

constexpr unsigned LAUNCHES = 10;

template <class Expected>
void check(const char* name, void (*kernel)(unsigned*), Expected expected, size_t shared = 0) {
  static unsigned *results, copy[ITEMS];
  static void *start, *end;
  if (!results) {
    TRY(cudaMalloc((void**)&results, sizeof copy));
    TRY(cudaEventCreate(&start));
    TRY(cudaEventCreate(&end));
  }
  TRY(cudaMemset(results, 0, sizeof copy));
  float best = 1e9, milliseconds;
  for (unsigned launch = 0; launch < LAUNCHES; launch++) {
    TRY(cudaEventRecord(start));
    kernel<<<ITEMS / BLOCK, BLOCK, shared>>>(results);
    TRY(cudaGetLastError());
    TRY(cudaEventRecord(end));
    TRY(cudaDeviceSynchronize());
    TRY(cudaEventElapsedTime(&milliseconds, start, end));
    if (milliseconds < best) best = milliseconds;
  }
  TRY(cudaMemcpy(copy, results, sizeof copy, 2));
  unsigned hash = 0;
  for (unsigned i = 0; i < ITEMS; i++) hash = hash * 31 + copy[i];
  for (unsigned i = 0; i < ITEMS; i += 4099) expect(name, copy[i], expected(i));
  printf("result %s %08x\ntime %s %f\n", name, hash, name, best);
}
