// For tests: a program that prints the state that it starts in, and then changes all of it.

#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 64 << 10, MEGABYTE = 1 << 20 };

#ifdef OWN_ALLOCATOR
void *__libc_malloc(size_t size);
void *malloc(size_t size) { return __libc_malloc(size); }
#endif

#ifdef LARGE_STATE
char large[64 * MEGABYTE];
#endif

static int with_value = 7, zeroed;
static __thread int of_thread = 3;
static char *early_block, *early_pages;

__attribute__((constructor)) static void begin(void) {
  early_block = calloc(1, 100);
  early_pages = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static int lines_of(const char *path) {
  int lines = 0, letter;
  FILE *file = fopen(path, "r");
  while ((letter = getc(file)) != EOF) lines += letter == '\n';
  return lines;
}

// What it adds up is what an earlier job has left in new memory.
static long take_and_soil(size_t size) {
  volatile unsigned char *block = malloc(size);
  long sum = 0;
  for (size_t index = PAGE; index < size; index += 512) sum += block[index], block[index] = 1;
  return sum;
}

// The same for the stack.
__attribute__((noinline)) static long soil_stack(void) {
  volatile unsigned char frame[MEGABYTE];
  long sum = 0;
  for (size_t index = 0; index < sizeof frame; index++) sum += frame[index] == 0xA5;
  for (size_t index = 0; index < sizeof frame; index++) frame[index] = 0xA5;
  // A few may be there by chance, in addresses.
  return sum > 64 ? sum : 0;
}

static void *write_for_ever(void *unused) {
  (void)unused;
  for (char *volatile block = malloc(100);;) *block = 1, ++*(volatile int *)&zeroed;
}

int main(int count, char **words) {
  const char *order = words[count - 1];
  printf("%d %d %d %d %d ", with_value++, zeroed++, of_thread++, early_block[0]++, early_pages[PAGE]++);
  printf("%s %d %d ", getenv("WORD"), open("/dev/null", O_RDONLY), signal(SIGUSR1, SIG_IGN) == SIG_DFL);
  printf("%p %p %d ", malloc(10), sbrk(0), lines_of("/proc/self/maps"));
  for (int block = 0; block < 8; block++) printf("%ld ", take_and_soil(5 * MEGABYTE));
  printf("%ld %ld\n", take_and_soil(40 * MEGABYTE), soil_stack());
  getenv("WORD")[0]++;
  unsetenv("WORD");
  pthread_create(&(pthread_t){0}, NULL, write_for_ever, NULL);

  if (!strcmp(order, "unmap")) munmap(early_pages, 2 * PAGE);
  if (!strcmp(order, "protect")) mprotect(early_pages, PAGE, PROT_READ);
  if (!strcmp(order, "abort")) abort();
  // As the kernel does when memory runs out.
  if (!strcmp(order, "kill-both")) kill(getppid(), SIGKILL), pause();
  return !strcmp(order, "fail");
}
