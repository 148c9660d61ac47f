#include "supervisor.h"
#include <dirent.h>

struct process {
  pid_t pid, parent;
};

static struct buffer all_processes(void) {
  struct buffer list = {0}, stat = {0};
  DIR *proc = opendir("/proc");
  for (struct dirent *entry; proc && (entry = readdir(proc));) {
    struct process process = {atoi(entry->d_name), 0};
    stat.length = 0;
    if (process.pid <= 0 || !add_proc_file(&stat, process.pid, "stat")) continue;
    // The program's name comes first and may hold anything, so fields count from its closing bracket.
    const char *fields = strrchr(stat.bytes, ')');
    if (fields && sscanf(fields, ") %*c %d", &process.parent) == 1) add_bytes(&list, &process, sizeof process);
  }
  if (proc) closedir(proc);
  free(stat.bytes);
  return list;
}

// Orphans come back to the supervisor, so whatever the terminal started is below it. Returns whether it saw any.
bool signal_descendants(int signal, pid_t spared) {
  struct buffer list = all_processes();
  struct process *all = (struct process *)list.bytes;
  size_t count = list.length / sizeof *all, found = 0;
  // Descendants are moved to the front, which so serves as the queue of parents to look at.
  for (size_t next = 0; next <= found; next++) {
    pid_t parent = next == 0 ? getpid() : all[next - 1].pid;
    for (size_t at = found; at < count; at++) {
      struct process process = all[at];
      if (process.parent != parent) continue;
      all[at] = all[found];
      all[found++] = process;
      if (process.pid == spared) continue;
      kill(process.pid, signal);
      if (signal != SIGTERM) continue;
      // An interactive shell ignores SIGTERM, and a stopped job hears nothing.
      kill(process.pid, SIGHUP);
      kill(process.pid, SIGCONT);
    }
  }
  free(list.bytes);
  return found > 0;
}
