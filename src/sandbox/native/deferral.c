// Defers a tracee's signals past its next system call, by blocking them: the kernel queues a signal again if it is
// blocked at its stop. To the program, the signal came a moment later. That is done in two cases:
//
// - The signal has interrupted a notification. With no handler run, the kernel restarts the call. (To set the call's
//   result would do on x86-64, but arm64 has read it before the stop.)
// - Signals come faster than their stops are served, so the thread would never get any further.
#include "supervisor.h"
#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

// For a thread that makes no call, or blocks in it.
#define DEFERRAL_MS 2
// Only system call stops show whether a thread gets on. They are slow, so they are asked for between these counts.
#define WATCH_FROM_STOPS 8
#define WATCH_UNTIL_STOPS 40
#define MAX_STALLS 3
#define FIRST_REALTIME_SIGNAL 32

// Whether a thread at a signal stop was waiting for the supervisor.
static bool was_notifying(pid_t tid) {
  struct user_regs_struct registers;
  if (ptrace(PTRACE_GETREGSET, tid, (void *)NT_PRSTATUS, &(struct iovec){&registers, sizeof registers})) return false;
#if defined(__x86_64__)
  enum { ERESTARTSYS = 512 };
  uint64_t call = registers.orig_rax;
  bool is_interrupted = (int64_t)registers.rax == -ERESTARTSYS;
#else
  // The kernel has already stepped back to the `svc` instruction.
  uint64_t call = registers.regs[8];
  uint32_t next;
  bool is_interrupted = peek(tid, registers.pc, &next, sizeof next) && next == 0xd4000001;
#endif
  return is_interrupted && (call == SYS_execve || call == SYS_execveat || call == SYS_rt_sigaction || call == SYS_ptrace);
}

// A fault repeats, and a queue of real-time signals is delivered in one go, also in a thread that is not traced.
static bool may_stall(pid_t tid, int signal) {
  siginfo_t info;
  if (signal < FIRST_REALTIME_SIGNAL) return !(FAULT_SIGNALS & BIT(signal));
  return !ptrace(PTRACE_GETSIGINFO, tid, NULL, &info) && info.si_code == SI_TIMER;
}

static bool set_mask(pid_t tid, uint64_t mask) { return !ptrace(PTRACE_SETSIGMASK, tid, (void *)sizeof mask, &mask); }

static void defer(pid_t tid, struct deferral *deferral) {
  if (ptrace(PTRACE_GETSIGMASK, tid, (void *)sizeof deferral->own_mask, &deferral->own_mask)) return;
  deferral->is_on = set_mask(tid, deferral->own_mask | ~FAULT_SIGNALS);
  deferral->until_ms = now_ms() + DEFERRAL_MS;
  deferral->stalls = 0;
}

void end_deferral(pid_t tid, struct deferral *deferral) {
  if (deferral->is_on) set_mask(tid, deferral->own_mask);
  deferral->is_on = false;
}

bool needs_call_stops(const struct deferral *deferral) { return deferral->is_on || deferral->stops >= WATCH_FROM_STOPS; }

void deferral_on_signal(pid_t tid, struct deferral *deferral, int signal) {
  bool is_stalled = needs_call_stops(deferral) && !deferral->has_called && may_stall(tid, signal);
  deferral->stalls = is_stalled ? deferral->stalls + 1 : 0;
  deferral->has_called = false;
  if (deferral->stops < WATCH_FROM_STOPS) deferral->stops++;
  else if (is_stalled) deferral->stops = WATCH_FROM_STOPS;
  if (deferral->stalls == MAX_STALLS || was_notifying(tid)) defer(tid, deferral);
}

void deferral_on_call(pid_t tid, struct deferral *deferral) {
  struct __ptrace_syscall_info call = {0};
  ptrace(PTRACE_GET_SYSCALL_INFO, tid, (void *)sizeof call, &call);
  if (++deferral->stops >= WATCH_UNTIL_STOPS) deferral->stops = 0;
  if (call.op != PTRACE_SYSCALL_INFO_ENTRY) return end_deferral(tid, deferral);
  deferral->has_called = call.entry.nr != SYS_rt_sigreturn;
  // These read or set the mask, which must be the thread's own.
  if (call.entry.nr == SYS_rt_sigprocmask || call.entry.nr == SYS_rt_sigreturn) end_deferral(tid, deferral);
}
