__device__ int prime(int index) {
  const int primes[] = {2, 3, 5, 7};
  return primes[index];
}
__device__ const char* word(int index) {
  const char* const words[] = {"none", "abc", "xyz"};
  return words[index];
}
