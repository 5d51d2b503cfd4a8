// Runs as a toolchain's program starts a job, or as a process loads its libLLVM. Files in the folder
// ORDERS, named after the program, say what it is to do.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

static int is_forker;

static const char *order(const char *verb, const char *whom) {
  static char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%s-%s", ORDERS, verb, whom);
  return access(path, F_OK) == 0 ? path : NULL;
}

static void obey(void) {
  const char *name = program_invocation_short_name, *library = order("load", name);
  char pid[16];
  snprintf(pid, sizeof pid, "%d", getpid());
  if (library) dlopen(library, RTLD_NOW);
  if (order("crash", name)) abort();
  if (order("fail", name)) _exit(1);
  if (order("wait", name)) prctl(PR_SET_NAME, "at the gate");
  while (order("wait", name) && !order("pass", pid)) usleep(20000);
}

// Only a forker's copy receives on its standard input, and then it has a job.
ssize_t recv(int socket, void *into, size_t size, int flags) {
  ssize_t received = recvfrom(socket, into, size, flags, NULL, NULL);
  if (is_forker && socket == STDIN_FILENO) obey();
  return received;
}

// Some programs load this only after the C library, whose `recv` would then be the one.
static void restart_preloaded(char **words) {
  Dl_info self;
  char list[2 * PATH_MAX];
  if (!dladdr(&is_forker, &self) || strstr(getenv("LD_PRELOAD"), self.dli_fname)) return;
  snprintf(list, sizeof list, "%s:%s", getenv("LD_PRELOAD"), self.dli_fname);
  setenv("LD_PRELOAD", list, 1);
  execv("/proc/self/exe", words);
}

__attribute__((constructor)) static void enter(int count, char **words) {
  const char *only_word = count == 2 ? words[1] : "";
  if (!strcmp(only_word, "--kiln-forker")) {
    // As a program does that the forker's library can't get into.
    if (order("decline", program_invocation_short_name)) exit(fputs("unknown argument\n", stderr) != EOF);
    restart_preloaded(words);
    is_forker = 1;
  } else if (strcmp(only_word, "--version")) {
    // The client asks for the version before there is any job.
    obey();
  }
}
