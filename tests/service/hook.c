// Runs as a toolchain's program starts, or as a process loads its libLLVM. Files in the folder
// ORDERS, named after the program, say what it is to do.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *order(const char *verb, const char *whom) {
  static char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%s-%s", ORDERS, verb, whom);
  return access(path, F_OK) == 0 ? path : NULL;
}

__attribute__((constructor)) static void obey(int count, char **words) {
  // The client asks this before there is any job.
  if (count == 2 && !strcmp(words[1], "--version")) return;
  const char *name = program_invocation_short_name, *library = order("load", name);
  char pid[16];
  snprintf(pid, sizeof pid, "%d", getpid());
  if (library) dlopen(library, RTLD_NOW);
  if (order("crash", name)) abort();
  if (order("fail", name)) _exit(1);
  while (order("wait", name) && !order("pass", pid)) usleep(20000);
}
