// The kernel wakes a tracee even for a signal that it ignores, which cuts a blocking write short. Some programs, such
// as unbuffered Python, would lose the rest without a word. So the thread is made to write that too, in a second call.
// On arm64 the call's number and descriptor are gone by the time of the stop.
#include "supervisor.h"
#include <sys/ptrace.h>

#if defined(__x86_64__)
#define SYSCALL_BYTES 2
// The kernel's own code for a call that a signal has interrupted before it did anything.
#define ERESTARTSYS 512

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

// At any stop but the second call's entry, the thread is put back where the first returned, with the sum of both.
void end_write(pid_t tid, struct short_write *write) {
  struct __ptrace_syscall_info call = {0};
  if (!write->is_resumed) return;
  ptrace(PTRACE_GET_SYSCALL_INFO, tid, (void *)sizeof call, &call);
  if (call.op == PTRACE_SYSCALL_INFO_ENTRY) return;
  if (call.op == PTRACE_SYSCALL_INFO_EXIT && call.exit.rval > 0) write->registers.rax += (uint64_t)call.exit.rval;
  ptrace(PTRACE_SETREGS, tid, NULL, &write->registers);
  write->is_resumed = false;
  // The second call may be cut short too. If the signal has a handler, its stop comes next and puts the thread back.
  bool is_cut = call.op == PTRACE_SYSCALL_INFO_EXIT && (call.exit.rval > 0 || call.exit.rval == -ERESTARTSYS);
  if (is_cut) resume_write(tid, write, SIGSTOP);
}
#else
void resume_write(pid_t tid, struct short_write *write, int signal) { (void)tid, (void)write, (void)signal; }
void end_write(pid_t tid, struct short_write *write) { (void)tid, (void)write; }
#endif
