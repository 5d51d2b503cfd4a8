// Behaves as AMD's `amdllvm` does: under the name `amdNAME`, it runs the `NAME` beside it as a child.

#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;

int main(int count, char **words) {
  char real[PATH_MAX] = "";
  const char *name = strrchr(words[0], '/') ? strrchr(words[0], '/') + 1 : words[0];
  if (readlink("/proc/self/exe", real, sizeof real - 100) < 0) return 1;
  snprintf(strrchr(real, '/') + 1, 100, "%s", name + strlen("amd"));
  words[0] = real;
  pid_t child;
  int status;
  if (posix_spawn(&child, real, NULL, NULL, words, environ) || waitpid(child, &status, 0) < 0) return 1;
  return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}
