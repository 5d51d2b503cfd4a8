// Puts a process's memory back as it was, after another process has run in it.
//
// `fork` gives a job the same start, but the copy faults in every page that it touches and frees it again, which takes
// as long as a small kernel. Here the pages stay. A job's threads, files and signal handlers belong to its process, and
// end with it. What it advises the kernel of those pages would last, but LLVM gives no such advice.

#pragma once

typedef struct Snapshot Snapshot;

// The caller must have one thread. Of its stack, what lies from `arguments` up is saved, what lies below `jobs_stack`
// is zeroed, and what lies between is its own. `NULL` if the process is not of a kind that this is known to work for.
__attribute__((visibility("hidden"))) Snapshot *take_snapshot(void *arguments, void *jobs_stack);

// Only once no other process uses the memory. If this returns 0, nothing but system calls is safe any more.
__attribute__((visibility("hidden"))) int restore(Snapshot *snapshot);
