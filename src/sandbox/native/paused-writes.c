// SIGSTOP cuts a blocking write short too. Just before paused processes are continued, this traces their threads that
// were stopped in one, so that writes.c completes it. Each is detached before it runs any code of its own.
#include "supervisor.h"
#include <dirent.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

static bool is_in_write(pid_t tid) {
  static struct buffer call;
  call.length = 0;
  if (!add_proc_file(&call, tid, "syscall")) return false;
  long number = atol(call.bytes);
  return number == SYS_write || number == SYS_sendto;
}

static void add_writers(struct buffer *tids, const char *pid) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%s/task", pid);
  DIR *threads = opendir(path);
  if (!threads) return;
  for (struct dirent *entry; (entry = readdir(threads));) {
    pid_t tid = atoi(entry->d_name);
    if (tid > 0 && is_in_write(tid)) add_bytes(tids, &tid, sizeof tid);
  }
  closedir(threads);
}

// Returns once they are traced. A child stays for as long as the writes take.
int complete_paused_writes(char **pids) {
  struct buffer tids = {0};
  for (; *pids; pids++) add_writers(&tids, *pids);
  if (tids.length == 0) return 0;
  int traced[2];
  pid_t child = pipe(traced) ? -1 : fork();
  if (child < 0) fail("start a process");
  if (child > 0) return close(traced[1]) || read(traced[0], &(char){0}, 1);
  for (pid_t *tid = (pid_t *)tids.bytes; (char *)tid < tids.bytes + tids.length; tid++) {
    // One that a supervisor traces is refused, and needs no second tracer. One that is not stopped after all must stop.
    if (seize(*tid, UNTIL_WRITTEN)) ptrace(PTRACE_INTERRUPT, *tid, NULL, NULL);
  }
  close(traced[1]);
  int status;
  for (pid_t tid; tracees && (tid = waitpid(-1, &status, __WALL)) > 0;) tracee_on_status(tid, status);
  return 0;
}
