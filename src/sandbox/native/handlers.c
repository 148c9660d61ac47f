// Until the supervisor has received a notification, a signal interrupts the call that raised it, and a handler without
// SA_RESTART turns that into EINTR. No program expects EINTR of an exec. So a process that sets such a handler is traced
// until its next exec, with its threads and forks, and deferral.c restarts the call at the signal's stop.
#include "supervisor.h"
#include <dirent.h>
#include <linux/seccomp.h>

// The start of the kernel's struct sigaction, which is not that of libc.
struct action {
  void (*handler)(int);
  unsigned long flags;
};

// Returns whether the thread was untraced.
static bool trace_until_exec(pid_t tid) {
  struct tracee *tracee = find_tracee(tid);
  if (tracee && tracee->until == UNTIL_STOP) tracee->until = UNTIL_EXEC;
  return !tracee && seize(tid, UNTIL_EXEC);
}

// Handlers belong to the whole process. A thread may start another during the walk, so it is repeated.
static void trace_threads(pid_t tid) {
  char path[32];
  snprintf(path, sizeof path, "/proc/%d/task", tid);
  DIR *threads = opendir(path);
  if (!threads) return;
  for (bool found_more = true; found_more; rewinddir(threads)) {
    found_more = false;
    for (struct dirent *entry; (entry = readdir(threads));) {
      pid_t thread = atoi(entry->d_name);
      if (thread > 0 && trace_until_exec(thread)) found_more = true;
    }
  }
  closedir(threads);
}

void on_sigaction(const struct seccomp_notif *call) {
  pid_t tid = (pid_t)call->pid;
  struct tracee *tracee = find_tracee(tid);
  struct action action;
  if ((!tracee || tracee->until != UNTIL_EXEC) && peek(tid, call->data.args[1], &action, sizeof action) &&
      action.handler != SIG_DFL && action.handler != SIG_IGN && !(action.flags & SA_RESTART)) {
    // A debugger that has the caller is left the other threads too.
    if (trace_until_exec(tid) || tracee) trace_threads(tid);
  }
  respond(call->id, 0);
}
