// Preloaded into one of LLVM's programs, this stops it just before `main`, and calls that in one copy of the process
// after another. Loading the program and running its constructors, which takes longer than a small kernel, is done once.
//
// Standard input is a socket. The forker sends one byte when it is ready. A copy reads the arguments that take the
// place of the forker's last: their size, and then each with its final zero. The forker sends how the copy ended, and
// ends too if that was a failure. It never sees a job, so every copy starts alike.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

// Other machines start a program in other ways. There it runs as if this were not here.
#if defined __x86_64__ || defined __aarch64__

typedef int Main(int count, char **words, char **variables);
typedef int Start(Main *main, int count, char **words, void *init, void *fini, void *loader_fini, void *stack_end);

static Main *programs_main;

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

static int run_job(int count, char **first_words) {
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
  return programs_main(count, words, environ);
}

// A copy would lack the threads that a constructor had started.
static int has_one_thread(void) {
  struct stat threads;
  return stat("/proc/self/task", &threads) == 0 && threads.st_nlink == 3;
}

static int serve(int count, char **words, char **variables) {
  (void)variables;
  pid_t forker = getpid();
  require(has_one_thread() && unsetenv("LD_PRELOAD") == 0 && write(STDIN_FILENO, "", 1) == 1);
  for (;;) {
    pid_t copy = fork();
    if (copy == 0) {
      require(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == forker);
      return run_job(count - 1, words);
    }
    int status;
    require(copy > 0 && waitpid(copy, &status, 0) == copy);
    require(write(STDIN_FILENO, &status, sizeof status) == sizeof status && status == 0);
  }
}

int __libc_start_main(Main *main, int count, char **words, void *init, void *fini, void *loader_fini, void *stack_end) {
  programs_main = main;
  return ((Start *)dlsym(RTLD_NEXT, "__libc_start_main"))(serve, count, words, init, fini, loader_fini, stack_end);
}

#endif
