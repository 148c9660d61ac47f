// The threads that the supervisor traces, and the handling of all their ptrace stops except the one after an exec.
#include "supervisor.h"

#define OPTIONS                                                                                                        \
  (PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |         \
   PTRACE_O_TRACECLONE)
#define SYSCALL_STOP (SIGTRAP | 0x80)

// For bookkeeping only. Thread ids are reused, so the gate always asks the kernel whether a caller is traced.
struct tracee *tracees;

struct tracee *find_tracee(pid_t tid) {
  struct tracee *tracee = tracees;
  while (tracee && tracee->tid != tid) tracee = tracee->next;
  return tracee;
}

static void drop(pid_t tid) {
  struct tracee **slot = &tracees;
  while (*slot && (*slot)->tid != tid) slot = &(*slot)->next;
  struct tracee *tracee = *slot;
  if (tracee) *slot = tracee->next;
  free(tracee);
}

static struct tracee *add(pid_t tid, enum tracing until) {
  drop(tid);
  struct tracee *tracee = malloc(sizeof *tracee);
  if (!tracee) fail("allocate memory");
  *tracee = (struct tracee){.next = tracees, .tid = tid, .until = until};
  return tracees = tracee;
}

// Returns false if the thread already has a tracer, even this one.
bool seize(pid_t tid, enum tracing until) {
  // PTRACE_SEIZE waits for an exec in any other thread, which waits until the threads that it killed are reaped.
  reap_on_signal(true);
  bool seized = !ptrace(PTRACE_SEIZE, tid, NULL, (void *)OPTIONS);
  reap_on_signal(false);
  if (seized) add(tid, until);
  return seized;
}

void detach(pid_t tid, int signal) {
  ptrace(PTRACE_DETACH, tid, NULL, (void *)(long)signal);
  drop(tid);
}

static pid_t event_tid(pid_t tid) {
  unsigned long message = 0;
  ptrace(PTRACE_GETEVENTMSG, tid, NULL, &message);
  return (pid_t)message;
}

// A thread that execs takes over the id of its process.
static void on_exec(pid_t pid) {
  struct tracee *caller = find_tracee(event_tid(pid));
  if (caller) {
    end_deferral(pid, &caller->deferral);
    drop(caller->tid);
  }
  add(pid, UNTIL_VERDICT);
}

static void resume(struct tracee *tracee, int signal) {
  bool is_writing = tracee->write.is_resumed;
  if (tracee->until != UNTIL_EXEC && !tracee->deferral.is_active && !is_writing) return detach(tracee->tid, signal);
  bool stops_at_calls = is_writing || needs_call_stops(&tracee->deferral);
  ptrace(stops_at_calls ? PTRACE_SYSCALL : PTRACE_CONT, tracee->tid, NULL, (void *)(long)signal);
}

static bool is_any_deferred(void) {
  struct tracee *tracee = tracees;
  while (tracee && !tracee->deferral.is_active) tracee = tracee->next;
  return tracee != NULL;
}

static void start_child(struct tracee *child) {
  int status = child->first_stop;
  child->first_stop = 0;
  tracee_on_status(child->tid, status);
}

// The parent's fork event and the child's first stop arrive in either order, and the child may already be gone.
static void on_fork(struct tracee *parent) {
  pid_t tid = event_tid(parent->tid);
  struct tracee *child = find_tracee(tid);
  parent->deferral.stops = 0;
  if (child && !child->first_stop) return;
  if (!child && waitid(P_PID, tid, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT | __WALL)) return;
  if (!child) child = add(tid, UNTIL_EXEC);
  child->deferral = parent->deferral;
  if (child->first_stop) start_child(child);
}

// Resumes the thread as if it were untraced, unless it has loaded a program: the gate handles that stop.
void tracee_on_status(pid_t tid, int status) {
  int event = status >> 16, cause = WSTOPSIG(status);
  if (!WIFSTOPPED(status)) return drop(tid);
  if (event == PTRACE_EVENT_EXEC) return on_exec(tid);
  struct tracee *tracee = find_tracee(tid);
  if (!tracee) {
    tracee = add(tid, UNTIL_EXEC);
    tracee->first_stop = is_any_deferred() ? status : 0;
    if (tracee->first_stop) return;
  }
  end_write(tid, &tracee->write);
  if (cause == SYSCALL_STOP) {
    deferral_on_call(tid, &tracee->deferral);
    return resume(tracee, 0);
  }
  if (event && event != PTRACE_EVENT_STOP) on_fork(tracee);
  end_deferral(tid, &tracee->deferral);
  if (!event && is_tracee_notice(tid, cause)) tracee->until = UNTIL_STOP;
  bool stays = tracee->until == UNTIL_EXEC || tracee->until == UNTIL_WRITTEN;
  if (tracee->until == UNTIL_EXEC && !event) deferral_on_signal(tid, &tracee->deferral, cause);
  if (stays && !event) resume_write(tid, &tracee->write, cause);
  // Only one thread receives the SIGCONT that ends a group stop. The others get just this event.
  if (stays && event == PTRACE_EVENT_STOP && cause == SIGTRAP) resume_write(tid, &tracee->write, SIGSTOP);
  // A job-control stop lasts until SIGCONT.
  if (stays && event == PTRACE_EVENT_STOP && cause != SIGTRAP) ptrace(PTRACE_LISTEN, tid, NULL, NULL);
  else resume(tracee, event ? 0 : cause);
}

// Interrupts the threads whose deferral has expired. Returns the time until the next check, or -1.
int check_tracees(void) {
  bool is_any = is_any_deferred();
  int timeout_ms = -1;
  for (struct tracee *tracee = tracees, *next; tracee; tracee = next) {
    next = tracee->next;
    struct deferral *deferral = &tracee->deferral;
    // Its parent may have been killed before it could report the fork.
    if (tracee->first_stop && !is_any) start_child(tracee);
    else if (!deferral->is_active || !deferral->until_ms) continue;
    else if (now_ms() < deferral->until_ms) timeout_ms = 1;
    else {
      deferral->until_ms = 0;
      ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL);
    }
  }
  return timeout_ms;
}
