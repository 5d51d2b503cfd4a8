// Puts a process's memory back as it was, after another process has run in it.
//
// `fork` gives a job the same start, but the copy faults in every page that it touches and frees it again, which takes
// as long as a small kernel. Here the pages stay. All else that a job changes, such as its threads, files and signal
// handlers, belongs to its process and ends with it.

#pragma once

typedef struct Snapshot Snapshot;

// The caller must have one thread. Of its stack, only what lies from `arguments` up is saved.
// `NULL` if the process is not of a kind that this is known to work for.
__attribute__((visibility("hidden"))) Snapshot *take_snapshot(void *arguments);

// Only once no other process uses the memory. If this returns 0, nothing but system calls is safe any more.
__attribute__((visibility("hidden"))) int restore(Snapshot *snapshot);
