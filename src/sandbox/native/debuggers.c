// A thread can have only one tracer, so the supervisor detaches from one that a debugger or a sanitizer asks for.
#include "supervisor.h"
#include <linux/seccomp.h>
#include <sys/ptrace.h>

// The kernel's own code for a call that is restarted whatever the handlers are.
#define ERESTARTNOINTR 513
// A thread may not stop at all, as while it waits for its vfork child. The debugger is then refused by the kernel.
#define STOP_WAIT_MS 1000
// The deepest that PID namespaces nest, and the first.
#define MAX_LEVELS 33

// A thread's id in each PID namespace that shows it, outermost first. Returns how many.
static int namespace_ids(pid_t tid, long ids[MAX_LEVELS]) {
  static struct buffer status;
  status.length = 0;
  char *at = add_proc_file(&status, tid, "status") ? strstr(status.bytes, "\nNSpid:") : NULL;
  int count = 0;
  if (at) at += strlen("\nNSpid:");
  while (at && *at == '\t' && count < MAX_LEVELS) ids[count++] = strtol(at, &at, 10);
  return count;
}

// The tracee that `caller` knows by `id`.
static struct tracee *named_by(pid_t caller, pid_t id) {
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

// Whether the signal at a thread's stop tells it of a tracee of its own. To stop for each would slow strace fourfold.
bool is_tracing(pid_t tid, int signal) {
  siginfo_t info = {0};
  return signal == SIGCHLD && !ptrace(PTRACE_GETSIGINFO, tid, NULL, &info) && info.si_code == CLD_TRAPPED;
}

void on_ptrace(const struct seccomp_notif *call) {
  pid_t caller = (pid_t)call->pid;
  bool is_traceme = call->data.args[0] == PTRACE_TRACEME;
  struct tracee *target = is_traceme ? find_tracee(caller) : named_by(caller, (pid_t)call->data.args[1]);
  // A held program is never given up.
  if (!target || target->until == UNTIL_VERDICT || ptrace(PTRACE_INTERRUPT, target->tid, NULL, NULL)) {
    return respond(call->id, 0);
  }
  pid_t tid = target->tid;
  target->until = UNTIL_STOP;
  // The caller cannot stop inside its call. It stops on the way out, and makes the call again once it is detached.
  if (tid == caller) return respond(call->id, ERESTARTNOINTR);
  for (int64_t deadline = now_ms() + STOP_WAIT_MS; is_detaching(tid) && now_ms() < deadline;) await_child(STOP_WAIT_MS);
  respond(call->id, 0);
}
