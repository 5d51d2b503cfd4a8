// Preloaded into one of LLVM's programs, this stops it just before `main`, and calls that in one copy of the process
// after another. Loading the program and running its constructors, which takes longer than a small kernel, is done once.
//
// A copy runs in the forker's own memory, which is then put back: see snapshot.h. Where that is not known to work, it is
// made by `fork`. Either way, every copy starts alike.
//
// Standard input is a socket. The forker sends one byte when it is ready. A copy reads the arguments that take the
// place of the forker's last: their size, and then each with its final zero. The forker then sends a `Report`.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "snapshot.h"

// Other machines start a program in other ways. There it runs as if this were not here.
#if defined __x86_64__ || defined __aarch64__

typedef int Main(int count, char **words, char **variables);
typedef int Start(Main *main, int count, char **words, void *init, void *fini, void *loader_fini, void *stack_end);

typedef struct {
  int32_t wait_status;
  // The forker ends after a failure, and when it can't put its memory back.
  int32_t goes_on;
} Report;

// What the forker keeps of the stack. The rest is its copy's, and grows as any program's does.
enum { FORKERS_STACK = 32 << 10 };

static Main *programs_main;
static pid_t forker;
// The program's own name, and any word that a loader has put after it.
static char **first_words;
static int first_count;

static void require(int holds) {
  if (!holds) _exit(EXIT_FAILURE);
}

static void receive(void *into, size_t size) {
  require(!size || recv(STDIN_FILENO, into, size, MSG_WAITALL) == (ssize_t)size);
}

// It runs after the destructors of all that `main` made. The others would only copy each page that they free.
static void leave(int status, void *unused) {
  (void)unused;
  fflush(NULL);
  _exit(status);
}

static int run_job(void *unused) {
  (void)unused;
  require(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == forker);
  int count = first_count;
  uint32_t size;
  receive(&size, sizeof size);
  char *text = malloc(size + 1), **words = calloc(count + size + 1, sizeof *words);
  require(text && words);
  receive(text, size);
  int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
  require(dup2(nothing, STDIN_FILENO) == STDIN_FILENO && close(nothing) == 0);

  memcpy(words, first_words, count * sizeof *words);
  for (char *word = text; word < text + size; word += strlen(word) + 1) words[count++] = word;
  require(on_exit(leave, NULL) == 0);
  exit(programs_main(count, words, environ));
}

// A copy would lack the threads that a constructor had started.
static int has_one_thread(void) {
  struct stat threads;
  return stat("/proc/self/task", &threads) == 0 && threads.st_nlink == 3;
}

// While a copy runs, the C library's variables are that one's. So the forker makes only bare system calls.
static int serve(int count, char **words, char **variables) {
  (void)variables;
  forker = getpid();
  first_words = words;
  first_count = count - 1;
  require(has_one_thread() && unsetenv("LD_PRELOAD") == 0);
  char *copys_stack = (char *)__builtin_frame_address(0) - FORKERS_STACK;
  Snapshot *snapshot = take_snapshot(words, copys_stack);
  require(syscall(SYS_write, STDIN_FILENO, "", 1) == 1);
  for (Report report = {0, 1}; report.goes_on;) {
    // Not `vfork`, whose wait counts in the machine's load average.
    pid_t copy = snapshot ? clone(run_job, copys_stack, CLONE_VM | SIGCHLD, NULL) : -1;
    if (copy < 0) copy = fork();
    if (copy == 0) run_job(NULL);
    require(copy > 0 && syscall(SYS_wait4, copy, &report.wait_status, 0, NULL) == copy);
    report.goes_on = report.wait_status == 0 && (!snapshot || restore(snapshot));
    require(syscall(SYS_write, STDIN_FILENO, &report, sizeof report) == sizeof report);
  }
  _exit(EXIT_FAILURE);
}

int __libc_start_main(Main *main, int count, char **words, void *init, void *fini, void *loader_fini, void *stack_end) {
  programs_main = main;
  return ((Start *)dlsym(RTLD_NEXT, "__libc_start_main"))(serve, count, words, init, fini, loader_fini, stack_end);
}

#endif
