#define _GNU_SOURCE
#include "snapshot.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
  MOST_MAPPINGS = 1024,
  MAP_TEXT_SIZE = 128 << 10,
  // LLVM's programs have about 3 MB. With much more, `fork` is the quicker.
  MOST_SAVED = 16 << 20,
  // Free heap that outlives a job. It holds the whole of a small one.
  SPARE_HEAP = 24 << 20,
  SMALLEST_PAGE = 4096,
};

typedef struct {
  char *start, *end;
} Range;

// It lies in a shared mapping, so that it is no part of what it saves.
struct Snapshot {
  // The text of /proc/self/maps, and room to read it again.
  char map[MAP_TEXT_SIZE], later_map[MAP_TEXT_SIZE];
  size_t map_size;
  // What nothing maps, and what a job can write to. The second is in `saved`, range after range.
  Range gaps[MOST_MAPPINGS], writable[MOST_MAPPINGS];
  size_t gap_count, writable_count;
  // The end of the heap. It holds only zeros, which need no saving.
  Range spare;
  Range jobs_stack;
  size_t page;
  char saved[MOST_SAVED];
};

static size_t size_of(Range range) { return range.end - range.start; }

// 0 if it can't be read whole.
static size_t read_map(char *text) {
  long file = syscall(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY), got;
  size_t size = 0;
  while ((got = syscall(SYS_read, file, text + size, MAP_TEXT_SIZE - size)) > 0) size += got;
  syscall(SYS_close, file);
  return got == 0 && size < MAP_TEXT_SIZE ? size : 0;
}

// Another allocator may keep state in the kernel, as those with a cache for each processor do.
static int has_the_c_librarys_allocator(void) {
  Dl_info allocator, library;
  return dladdr(dlsym(RTLD_DEFAULT, "malloc"), &allocator) &&
         dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &library) && allocator.dli_fbase == library.dli_fbase;
}

// The kernel writes to a thread's area for restartable sequences, and since Linux 7.0 kills a process that does too.
static int has_restartable_sequences(void) {
  const unsigned *size = dlsym(RTLD_DEFAULT, "__rseq_size");
  return size && *size;
}

// A block that makes the heap grow is its last. Once it is freed, the allocator keeps nothing in it or after it.
static Range grow_heap(size_t page) {
  char *before = sbrk(0), *volatile block = malloc(SPARE_HEAP);
  size_t second_page = ((size_t)block / page + 2) * page;
  free(block);
  char *end = sbrk(0);
  int is_last = second_page < (size_t)end && end > before && (size_t)end % page == 0;
  return (Range){is_last ? (char *)second_page : end, end};
}

static int find_ranges(Snapshot *snapshot, char *arguments, char *jobs_stack) {
  char *last_end = NULL, permissions[5];
  for (char *line = snapshot->map; *line; line = strchr(line, '\n') + 1) {
    Range range;
    if (sscanf(line, "%p-%p %4s", (void **)&range.start, (void **)&range.end, permissions) != 3) return 0;
    if (snapshot->gap_count == MOST_MAPPINGS || snapshot->writable_count == MOST_MAPPINGS) return 0;
    if (range.start > last_end) snapshot->gaps[snapshot->gap_count++] = (Range){last_end, range.start};
    last_end = range.end;

    if (permissions[1] != 'w' || permissions[3] != 'p') continue;
    if (permissions[0] != 'r') return 0;
    if (range.start <= arguments && arguments < range.end) {
      if (jobs_stack < range.start) return 0;
      snapshot->jobs_stack = (Range){range.start, jobs_stack};
      range.start = arguments;
    }
    if (snapshot->spare.start < range.end && range.start < snapshot->spare.end) {
      if (range.end > snapshot->spare.end) return 0;
      range.end = snapshot->spare.start;
    }
    if (range.start < range.end) snapshot->writable[snapshot->writable_count++] = range;
  }
  return snapshot->jobs_stack.start != NULL;
}

static int save(Snapshot *snapshot) {
  size_t size = 0;
  for (size_t index = 0; index < snapshot->writable_count; index++) {
    Range range = snapshot->writable[index];
    if (size_of(range) > MOST_SAVED - size) return 0;
    memcpy(snapshot->saved + size, range.start, size_of(range));
    size += size_of(range);
  }
  return 1;
}

static int give_back(Range range) {
  return !size_of(range) || syscall(SYS_madvise, range.start, size_of(range), MADV_DONTNEED) == 0;
}

// It keeps as many pages as jobs have used. The kernel zeroes the rest, which may have been swapped out.
static int clear(Range spare, size_t page) {
  unsigned char is_resident[SPARE_HEAP / SMALLEST_PAGE];
  size_t pages = (size_of(spare) < SPARE_HEAP ? size_of(spare) : SPARE_HEAP) / page;
  if (pages && syscall(SYS_mincore, spare.start, pages * page, is_resident) != 0) pages = 0;
  while (pages && !(is_resident[pages - 1] & 1)) pages--;
  memset(spare.start, 0, pages * page);
  return give_back((Range){spare.start + pages * page, spare.end});
}

Snapshot *take_snapshot(void *arguments, void *jobs_stack) {
  if (!has_the_c_librarys_allocator() || has_restartable_sequences()) return NULL;
  Snapshot *snapshot = mmap(NULL, sizeof *snapshot, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (snapshot == MAP_FAILED) return NULL;
  snapshot->page = getpagesize();
  snapshot->spare = grow_heap(snapshot->page);
  snapshot->map_size = read_map(snapshot->map);
  if (snapshot->map_size && find_ranges(snapshot, arguments, jobs_stack) && give_back(snapshot->spare) &&
      save(snapshot)) {
    memset(snapshot->jobs_stack.start, 0, size_of(snapshot->jobs_stack));
    return snapshot;
  }
  munmap(snapshot, sizeof *snapshot);
  return NULL;
}

// Until they are written back, the C library's variables are as the job left them. So it calls nothing that reads them.
int restore(Snapshot *snapshot) {
  if (syscall(SYS_brk, snapshot->spare.end) != (long)snapshot->spare.end) return 0;
  for (size_t index = 0; index < snapshot->gap_count; index++)
    syscall(SYS_munmap, snapshot->gaps[index].start, size_of(snapshot->gaps[index]));
  // The job may have unmapped or protected something.
  if (read_map(snapshot->later_map) != snapshot->map_size || memcmp(snapshot->map, snapshot->later_map, snapshot->map_size))
    return 0;

  const char *saved = snapshot->saved;
  for (size_t index = 0; index < snapshot->writable_count; index++) {
    Range range = snapshot->writable[index];
    memcpy(range.start, saved, size_of(range));
    saved += size_of(range);
  }
  memset(snapshot->jobs_stack.start, 0, size_of(snapshot->jobs_stack));
  return clear(snapshot->spare, snapshot->page);
}
