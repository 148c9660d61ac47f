// The kernel wakes a tracee even for a signal that it ignores, which cuts a blocking write short. Some programs, such
// as unbuffered Python, would silently lose the rest. So the thread is made to write the rest in a second call. This is
// impossible on arm64, where the call's number and descriptor are gone by the time of the stop.
#include "supervisor.h"

#if defined(__x86_64__)
#define SYSCALL_BYTES 2

void resume_write(pid_t tid, struct short_write *write, int signal) {
  struct user_regs_struct *cut = &write->registers;
  if (ptrace(PTRACE_GETREGS, tid, NULL, cut) || (cut->orig_rax != SYS_write && cut->orig_rax != SYS_sendto)) return;
  // The write itself raises SIGPIPE, and would again.
  if ((int64_t)cut->rax <= 0 || cut->rax >= cut->rdx || signal == SIGPIPE || has_handler(tid, signal)) return;
  struct user_regs_struct rest = *cut;
  rest.rax = cut->orig_rax;
  rest.rip -= SYSCALL_BYTES;
  rest.rsi += cut->rax;
  rest.rdx -= cut->rax;
  write->is_resumed = !ptrace(PTRACE_SETREGS, tid, NULL, &rest);
}

// At any stop but the second call's entry, restores the first call's registers, with the sum of both results.
void end_write(pid_t tid, struct short_write *write) {
  struct __ptrace_syscall_info call = {0};
  if (!write->is_resumed) return;
  ptrace(PTRACE_GET_SYSCALL_INFO, tid, (void *)sizeof call, &call);
  if (call.op == PTRACE_SYSCALL_INFO_ENTRY) return;
  if (call.op == PTRACE_SYSCALL_INFO_EXIT && call.exit.rval > 0) write->registers.rax += (uint64_t)call.exit.rval;
  ptrace(PTRACE_SETREGS, tid, NULL, &write->registers);
  write->is_resumed = false;
  // The second call may be cut short too. If the signal has a handler, its stop comes next and restores the registers.
  bool is_cut = call.op == PTRACE_SYSCALL_INFO_EXIT && (call.exit.rval > 0 || call.exit.rval == -ERESTARTSYS);
  if (is_cut) resume_write(tid, write, SIGSTOP);
}
#else
void resume_write(pid_t tid, struct short_write *write, int signal) { (void)tid, (void)write, (void)signal; }
void end_write(pid_t tid, struct short_write *write) { (void)tid, (void)write; }
#endif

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

// SIGSTOP also cuts a blocking write short. Just before paused processes are continued, this traces their threads that
// were stopped in a write, and completes it. Each thread is detached before it runs any code of its own. Returns once
// they are traced; a child process stays until the writes finish.
int complete_paused_writes(char **pids) {
  struct buffer tids = {0};
  for (; *pids; pids++) add_writers(&tids, *pids);
  if (tids.length == 0) return 0;
  int traced[2];
  pid_t child = pipe(traced) ? -1 : fork();
  if (child < 0) fail("start a process");
  if (child > 0) return close(traced[1]) || read(traced[0], &(char){0}, 1);
  for (pid_t *tid = (pid_t *)tids.bytes; (char *)tid < tids.bytes + tids.length; tid++) {
    // Seizing fails for a thread that a supervisor traces, which needs no second tracer. The interrupt is for a thread
    // that turns out not to be stopped.
    if (seize(*tid, UNTIL_WRITTEN)) ptrace(PTRACE_INTERRUPT, *tid, NULL, NULL);
  }
  close(traced[1]);
  int status;
  for (pid_t tid; tracees && (tid = waitpid(-1, &status, __WALL)) > 0;) tracee_on_status(tid, status);
  return 0;
}
