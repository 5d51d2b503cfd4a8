// Every program of a wrapped build loads this. In a compiler or a device linker it becomes
// `kiln PROGRAM ARGUMENTS` before the program starts. In any other it returns, and so it does if anything
// is amiss: the program then runs as if this were not here.
//
// It is C because it must bring nothing with it. It names no library and no symbol's version, so it loads
// beside any libc. It runs before other libraries are set up, so it calls none of their functions but two
// that only talk to the kernel.

#define _GNU_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// Only glibc gives a constructor the program's arguments.
extern const char *gnu_get_libc_version(void) __attribute__((weak));

// The names of the programs' real files, less any version.
static const char PROGRAMS[][24] = {
    "clang", "clang++", "flang", "flang-new", "lld", "ld.lld", "clang-linker-wrapper", "clang-nvlink-wrapper",
};

// What follows `prefix`, or null if `text` doesn't start with it.
static const char *after(const char *text, const char *prefix) {
  for (; *prefix; text++, prefix++)
    if (*text != *prefix) return NULL;
  return text;
}

static const char *file_name(const char *path) {
  const char *name = path;
  for (; *path; path++)
    if (*path == '/') name = path + 1;
  return name;
}

static bool is_version(const char *text) {
  while (*text == '-' || *text == '.' || (*text >= '0' && *text <= '9')) text++;
  return !*text;
}

static bool is_for_kiln(void) {
  char real[PATH_MAX];
  long length = syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", real, sizeof real - 1);
  if (length < 0) return false;
  real[length] = 0;
  for (size_t i = 0; i < sizeof PROGRAMS / sizeof *PROGRAMS; i++) {
    const char *rest = after(file_name(real), PROGRAMS[i]);
    if (rest && is_version(rest)) return true;
  }
  return false;
}

static char *append_hex(char *end, unsigned long long number) {
  for (int shift = 60; shift >= 0; shift -= 4) *end++ = "0123456789abcdef"[number >> shift & 15];
  return end;
}

// The link to kiln is named after the root folder. In a container or a chroot, where kiln may not be able
// to start, there is no such link. Nor is there once the build has ended.
static bool find_kiln(char path[PATH_MAX], char **variables) {
  const char *folder = NULL;
  while (*variables && !folder) folder = after(*variables++, "KILN_WRAP=");
  struct stat root;
  if (!folder || syscall(SYS_newfstatat, AT_FDCWD, "/", &root, 0) != 0) return false;
  char *end = path;
  while (*folder && end < path + PATH_MAX - 34) *end++ = *folder++;
  *end++ = '/';
  *append_hex(append_hex(end, root.st_dev), root.st_ino) = 0;
  return !*folder;
}

// Out of line, so that no other program pays for its stack.
__attribute__((noinline)) static void become_kiln(int count, char **words, char **variables) {
  char kiln[PATH_MAX];
  const char *program = (const char *)getauxval(AT_EXECFN);
  if (!program || count < 1 || !find_kiln(kiln, variables)) return;
  // These programs act on the name that they are given, and kiln starts one under its path.
  const char *rest = after(file_name(words[0]), file_name(program));
  if (!rest || *rest || file_name(program) == program) return;

  const char *command[count + 2];
  command[0] = "kiln";
  command[1] = program;
  for (int i = 1; i <= count; i++) command[i + 1] = words[i];
  syscall(SYS_execve, kiln, command, variables);
}

__attribute__((constructor)) static void enter(int count, char **words, char **variables) {
  if (gnu_get_libc_version && is_for_kiln()) become_kiln(count, words, variables);
}

// AddressSanitizer's library stops a program unless it was loaded first. This one replaces nothing of it.
const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }
