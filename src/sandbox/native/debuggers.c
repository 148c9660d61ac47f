// A thread can have only one tracer, so the supervisor detaches from one that a debugger or a sanitizer asks for.
#include "supervisor.h"

// A thread may never stop, as while it waits for its vfork child. The kernel then refuses the debugger.
#define STOP_WAIT_MS 1000
// PID namespaces nest 32 deep below the initial one.
#define MAX_LEVELS 33

// Reads a thread's id in each of its PID namespaces, outermost first. Returns how many there are.
static int namespace_ids(pid_t tid, long ids[MAX_LEVELS]) {
  static struct buffer status;
  status.length = 0;
  char *at = add_proc_file(&status, tid, "status") ? strstr(status.bytes, "\nNSpid:") : NULL;
  int count = 0;
  if (at) at += strlen("\nNSpid:");
  while (at && *at == '\t' && count < MAX_LEVELS) ids[count++] = strtol(at, &at, 10);
  return count;
}

// The tracee whose id is `id` in the PID namespace of `caller`.
static struct tracee *find_tracee_for(pid_t caller, pid_t id) {
  long ids[MAX_LEVELS];
  int level = namespace_ids(caller, ids) - 1;
  if (level <= 0) return find_tracee(id);
  struct tracee *tracee = tracees;
  while (tracee && (namespace_ids(tracee->tid, ids) <= level || ids[level] != id)) tracee = tracee->next;
  return tracee;
}

static bool is_detaching(pid_t tid) {
  struct tracee *tracee = find_tracee(tid);
  return tracee && tracee->until == UNTIL_STOP;
}

// Whether the signal is a SIGCHLD about the thread's own tracee. Stopping for each of those slows strace fourfold.
bool is_tracee_notice(pid_t tid, int signal) {
  siginfo_t info = {0};
  return signal == SIGCHLD && !ptrace(PTRACE_GETSIGINFO, tid, NULL, &info) && info.si_code == CLD_TRAPPED;
}

void on_ptrace(const struct seccomp_notif *call) {
  pid_t caller = (pid_t)call->pid;
  bool is_traceme = call->data.args[0] == PTRACE_TRACEME;
  struct tracee *target = is_traceme ? find_tracee(caller) : find_tracee_for(caller, (pid_t)call->data.args[1]);
  // A held program must never be detached.
  if (!target || target->until == UNTIL_VERDICT || ptrace(PTRACE_INTERRUPT, target->tid, NULL, NULL)) {
    return respond(call->id, 0);
  }
  pid_t tid = target->tid;
  target->until = UNTIL_STOP;
  // The caller cannot stop inside its call. It stops on return, and repeats the call once it is detached.
  if (tid == caller) return respond(call->id, ERESTARTNOINTR);
  for (int64_t deadline = now_ms() + STOP_WAIT_MS; is_detaching(tid) && now_ms() < deadline;) await_child(STOP_WAIT_MS);
  respond(call->id, 0);
}
