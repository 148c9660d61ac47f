// Until the supervisor has received a notification, a signal interrupts the call that raised it, and a handler without
// SA_RESTART turns that into EINTR. No program expects EINTR from an exec. So a process that sets such a handler is
// traced until its next exec, with its threads and forks.
//
// A tracee's signal is deferred past its next system call by blocking it: the kernel requeues a signal that is blocked
// at its signal stop. To the program, the signal arrived a moment later. This is done in two cases:
//
// - The signal interrupted a notification. With no handler run, the kernel restarts the call. (Setting the call's
//   result would work on x86-64, but arm64 has read it before the stop.)
// - Signals arrive faster than their stops are handled, so the thread would starve.
#include "supervisor.h"
#include <elf.h>

// The longest deferral, for a thread that makes no call or blocks in one.
#define DEFERRAL_MS 2
// Only system call stops show whether a thread makes progress. They are slow, so they are on only between these counts.
#define WATCH_FROM_STOPS 8
#define WATCH_UNTIL_STOPS 40
#define MAX_STALLS 3
#define FIRST_REALTIME_SIGNAL 32

// Whether a thread at a signal stop was waiting for the supervisor.
static bool was_notifying(pid_t tid) {
  struct user_regs_struct registers;
  if (ptrace(PTRACE_GETREGSET, tid, (void *)NT_PRSTATUS, &(struct iovec){&registers, sizeof registers})) return false;
#if defined(__x86_64__)
  uint64_t call = registers.orig_rax;
  bool is_interrupted = (int64_t)registers.rax == -ERESTARTSYS;
#else
  // The kernel has already stepped back to the `svc` instruction.
  uint64_t call = registers.regs[8];
  uint32_t next;
  bool is_interrupted = peek(tid, registers.pc, &next, sizeof next) && next == 0xd4000001;
#endif
  bool is_network_call = network_fd() >= 0 && (call == SYS_connect || call == SYS_bind || call == SYS_listen);
  return is_interrupted &&
         (call == SYS_execve || call == SYS_execveat || call == SYS_rt_sigaction || call == SYS_ptrace || is_network_call);
}

// A fault signal repeats, and queued real-time signals arrive back to back, even in an untraced thread.
static bool may_stall(pid_t tid, int signal) {
  siginfo_t info;
  if (signal < FIRST_REALTIME_SIGNAL) return !(FAULT_SIGNALS & BIT(signal));
  return !ptrace(PTRACE_GETSIGINFO, tid, NULL, &info) && info.si_code == SI_TIMER;
}

static bool set_mask(pid_t tid, uint64_t mask) { return !ptrace(PTRACE_SETSIGMASK, tid, (void *)sizeof mask, &mask); }

static void defer(pid_t tid, struct deferral *deferral) {
  if (ptrace(PTRACE_GETSIGMASK, tid, (void *)sizeof deferral->original_mask, &deferral->original_mask)) return;
  deferral->is_active = set_mask(tid, deferral->original_mask | ~FAULT_SIGNALS);
  deferral->until_ms = now_ms() + DEFERRAL_MS;
  deferral->stalls = 0;
}

void end_deferral(pid_t tid, struct deferral *deferral) {
  if (deferral->is_active) set_mask(tid, deferral->original_mask);
  deferral->is_active = false;
}

bool needs_call_stops(const struct deferral *deferral) { return deferral->is_active || deferral->stops >= WATCH_FROM_STOPS; }

void deferral_on_signal(pid_t tid, struct deferral *deferral, int signal) {
  bool is_stalled = needs_call_stops(deferral) && !deferral->has_called && may_stall(tid, signal);
  deferral->stalls = is_stalled ? deferral->stalls + 1 : 0;
  deferral->has_called = false;
  if (deferral->stops < WATCH_FROM_STOPS) deferral->stops++;
  else if (is_stalled) deferral->stops = WATCH_FROM_STOPS;
  if (deferral->stalls == MAX_STALLS || (!deferral->is_past_notification && was_notifying(tid))) defer(tid, deferral);
  deferral->is_past_notification = false;
}

void deferral_on_call(pid_t tid, struct deferral *deferral) {
  struct __ptrace_syscall_info call = {0};
  ptrace(PTRACE_GET_SYSCALL_INFO, tid, (void *)sizeof call, &call);
  if (++deferral->stops >= WATCH_UNTIL_STOPS) deferral->stops = 0;
  if (call.op != PTRACE_SYSCALL_INFO_ENTRY) {
    deferral->is_past_notification &= call.exit.rval == -ERESTARTSYS;
    return end_deferral(tid, deferral);
  }
  deferral->has_called = call.entry.nr != SYS_rt_sigreturn;
  // These read or set the mask, which must be the thread's own.
  if (call.entry.nr == SYS_rt_sigprocmask || call.entry.nr == SYS_rt_sigreturn) end_deferral(tid, deferral);
}

// The first fields of the kernel's struct sigaction, whose layout differs from libc's.
struct kernel_sigaction {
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
  struct kernel_sigaction action;
  if ((!tracee || tracee->until != UNTIL_EXEC) && peek(tid, call->data.args[1], &action, sizeof action) &&
      action.handler != SIG_DFL && action.handler != SIG_IGN && !(action.flags & SA_RESTART)) {
    // If a debugger traces the caller, leave the other threads to it too.
    if (trace_until_exec(tid) || tracee) trace_threads(tid);
  }
  respond(call->id, 0);
}
