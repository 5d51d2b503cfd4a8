#pragma omp declare target
unsigned offset = 5;

unsigned churn(unsigned x, unsigned salt) {
  for (unsigned round = 0; round < 1000; round++) x = (x ^ x >> 13) * 2654435761u + salt;
  return x;
}
#pragma omp end declare target
