// Under `ptygate wrap` no tool result can explain a refusal, so the refused program itself seems to.
#include "../supervisor.h"
#include <limits.h>
#include <linux/audit.h>

#define WRITE_MS 200
#define MAX_ANCESTORS 4096
// As from a shell, for a program that cannot be run.
#define EXIT_REFUSED 126

static long status_number(pid_t pid, const char *label) {
  static struct buffer status;
  status.length = 0;
  const char *line = add_proc_file(&status, pid, "status") ? strstr(status.bytes, label) : NULL;
  return line ? atol(line + strlen(label)) : 0;
}

// Returns a copy of its stderr, or -1. The pid may have been reused by a process outside the sandbox.
static int stderr_of(pid_t tid) {
  pid_t pid = (pid_t)status_number(tid, "\nTgid:"), ancestor = pid;
  int process = (int)syscall(SYS_pidfd_open, pid, 0), copy = -1;
  if (process < 0) return -1;
  for (int depth = 0; ancestor > 1 && ancestor != getpid() && depth < MAX_ANCESTORS; depth++) {
    ancestor = (pid_t)status_number(ancestor, "\nPPid:");
  }
  if (ancestor == getpid()) copy = (int)syscall(SYS_pidfd_getfd, process, STDERR_FILENO, 0);
  close(process);
  return copy;
}

// The program chose the file. So a child writes to it, with no capabilities, and is not waited for if it blocks.
static void write_for(int file, const char *text, size_t length) {
  pid_t writer = fork();
  if (writer == 0) {
    drop_capabilities();
    _exit(write(file, text, length) < 0);
  }
  if (writer < 0) return;
  int process = (int)syscall(SYS_pidfd_open, writer, 0);
  if (poll(&(struct pollfd){process, POLLIN, 0}, 1, WRITE_MS) != 1) kill(writer, SIGKILL);
  close(process);
}

// Reads the rest of the daemon's message: a pid, a length and the text.
void print_as_program(void) {
  static char text[PIPE_BUF];
  uint32_t header[2];
  if (!daemon_read(header, sizeof header)) return;
  errno = EMSGSIZE;
  if (header[1] > sizeof text) fail("read a message");
  int file = daemon_read(text, header[1]) ? stderr_of((pid_t)header[0]) : -1;
  if (file < 0) return;
  write_for(file, text, header[1]);
  close(file);
}

// Takes a refused program one step towards its exit: the end of its exec, then its first system call, which is made
// exit_group. A new program has nothing to act with but system calls. Returns false if it must be killed instead.
#if defined(__x86_64__)
bool step_to_exit(pid_t pid, int status) {
  struct __ptrace_syscall_info call = {0};
  struct user_regs_struct registers;
  if (!plan_item(TAG_JOB)) return false;
  // A traced process stops even for a signal that it would ignore, such as a resize while it was held.
  int signal = status ? WSTOPSIG(status) : 0;
  if (signal == SIGWINCH || signal == SIGCHLD || signal == SIGURG) return !ptrace(PTRACE_SYSCALL, pid, NULL, NULL);
  if (status && signal != (SIGTRAP | 0x80)) return false;
  if (status && ptrace(PTRACE_GET_SYSCALL_INFO, pid, (void *)sizeof call, &call) < 0) return false;
  if (ptrace(PTRACE_GETREGS, pid, NULL, &registers)) return false;
  if (call.op == PTRACE_SYSCALL_INFO_ENTRY) {
    if (call.arch != AUDIT_ARCH_X86_64) return false;
    registers.orig_rax = SYS_exit_group;
    registers.rdi = EXIT_REFUSED;
    if (ptrace(PTRACE_SETREGS, pid, NULL, &registers)) return false;
  } else if (registers.orig_rax == SYS_exit_group) return false; // A filter of its parent's has refused the call.
  return !ptrace(PTRACE_SYSCALL, pid, NULL, NULL);
}
#else
bool step_to_exit(pid_t pid, int status) { return (void)pid, (void)status, false; }
#endif
