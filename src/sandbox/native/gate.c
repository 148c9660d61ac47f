// The exec gate. A seccomp notification only triggers it: the caller is traced during its exec, and is judged at the
// ptrace stop that follows, when its program is loaded and cannot be swapped. It is then detached, so debuggers work.
#include "supervisor.h"

// Signals only queue while a process is held, and the kernel reports none of them, so held processes are polled.
#define HOLD_CHECK_MS 25
// Linux 6.6: the caller and the supervisor wake each other on one CPU.
#define SET_FLAGS _IOW('!', 4, uint64_t)
#define SYNC_WAKE_UP 1UL

enum state {
  HELD_LOADED,   // Stopped before the program's first instruction.
  HELD_IN_CALL,  // Another tracer is attached, so it waits inside the notification.
  DYING,         // Was held, and is receiving a fatal signal. It stays traced, or another tracer could suppress that.
  EXITING,       // Was refused, and is being made to exit.
};

struct held_exec {
  struct held_exec *next;
  enum state state;
  pid_t pid;
  uint32_t id;
  uint64_t notification;
  struct buffer report;
};

static struct held_exec *held_execs;
static int listener = -1;
static int launch_execs;
static uint32_t last_id;
static int64_t next_check_ms;

// The execs up to and including the plan's program are the launch itself. Nothing else runs before them.
void gate_start(int fd) {
  listener = fd;
  launch_execs = plan_item(TAG_WRAPPER) ? 3 : 1;
  ioctl(listener, SET_FLAGS, SYNC_WAKE_UP);
}

static struct held_exec *find(pid_t pid) {
  struct held_exec *held = held_execs;
  while (held && held->pid != pid) held = held->next;
  return held;
}

static struct held_exec *hold(pid_t pid, const struct seccomp_notif *call) {
  struct held_exec *held = malloc(sizeof *held);
  if (!held) fail("allocate memory");
  last_id = last_id % (INT32_MAX - 1) + 1;
  *held = (struct held_exec){held_execs, call ? HELD_IN_CALL : HELD_LOADED, pid, last_id, call ? call->id : 0, {0}};
  return held_execs = held;
}

static void remove_held(struct held_exec *held) {
  struct held_exec **slot = &held_execs;
  while (*slot != held) slot = &(*slot)->next;
  *slot = held->next;
  free(held->report.bytes);
  free(held);
}

static bool awaits_answer(const struct held_exec *held) { return held->state != DYING && held->state != EXITING; }

static void withdraw(struct held_exec *held) {
  if (awaits_answer(held)) daemon_report("gone", held->id);
  remove_held(held);
}

// With no `error`, the call goes ahead.
void respond(uint64_t notification, int error) {
  struct seccomp_notif_resp response = {
      .id = notification, .error = -error, .flags = error ? 0 : SECCOMP_USER_NOTIF_FLAG_CONTINUE};
  ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

// The call returns 0 or fails, and does not go ahead.
void respond_with_result(uint64_t notification, int error) {
  struct seccomp_notif_resp response = {.id = notification, .error = -error};
  ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

bool is_call_waiting(uint64_t notification) { return !ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &notification); }

static void release(const struct held_exec *held, bool allow) {
  if (held->state == HELD_IN_CALL) respond(held->notification, allow ? 0 : EPERM);
  else if (allow) detach(held->pid, 0);
  else kill(held->pid, SIGKILL);
}

// Describes the program from `call` if there is one, and otherwise from what the process has loaded.
static void report(pid_t pid, const struct seccomp_notif *call) {
  struct held_exec *held = hold(pid, call);
  struct buffer *message = &held->report;
  add_field(message, call ? "requested" : "loaded");
  add_number(message, held->id);
  add_number(message, held->pid);
  bool is_described = call ? describe_requested(message, call) : describe_loaded(message, held->pid);
  if (is_described) daemon_send(message);
  else daemon_report("unseen", held->pid);
  expect_event();
  if (is_described && (daemon_fd() >= 0 || is_persistent())) return;
  release(held, false);
  remove_held(held);
}

// The caller may be traced already. Only the kernel can tell, since pids are reused.
static bool trace(pid_t pid) { return seize(pid, UNTIL_STOP) || !ptrace(PTRACE_INTERRUPT, pid, NULL, NULL); }

void gate_on_notification(void) {
  struct seccomp_notif call = {0};
  if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call)) return;
  if (call.data.nr == SYS_rt_sigaction) return on_sigaction(&call);
  if (call.data.nr == SYS_ptrace) return on_ptrace(&call);
  if (call.data.nr != SYS_execve && call.data.nr != SYS_execveat) return network_on_notification(&call);
  pid_t pid = (pid_t)call.pid;
  if (launch_execs > 0) {
    if (--launch_execs == 0) {
      network_start(pid);
      daemon_report_root(pid);
    }
    // No tool call has had a wrapped program judged.
    if (launch_execs > 0 || !plan_item(TAG_JOB)) return respond(call.id, daemon_fd() >= 0 ? 0 : EPERM);
  }
  struct held_exec *held = find(pid);
  if (held) withdraw(held);
  expect_event();
  if (is_path_missing(&call)) respond(call.id, ENOENT);
  else if (trace(pid)) {
    respond(call.id, 0);
    // An exec that fails must stop too, or its caller would stay traced.
    ptrace(PTRACE_INTERRUPT, pid, NULL, NULL);
  } else if (is_call_waiting(call.id)) report(pid, &call);
}

void gate_on_status(pid_t pid, int status) {
  int event = status >> 16;
  // A stop without an event is a signal-delivery stop.
  long signal = event ? 0 : WSTOPSIG(status);
  struct held_exec *held = find(pid);
  if (held && held->state == DYING && WIFSTOPPED(status) && event != PTRACE_EVENT_EXEC) {
    ptrace(PTRACE_CONT, pid, NULL, (void *)(is_terminating_signal((int)signal) ? signal : 0));
    return;
  }
  if (held && held->state == EXITING && WIFSTOPPED(status)) {
    if (!step_to_exit(pid, status)) kill(pid, SIGKILL);
    return;
  }
  if (held) withdraw(held);
  tracee_on_status(pid, status);
  if (event == PTRACE_EVENT_EXEC) report(pid, NULL);
}

void gate_on_answer(uint32_t id, bool allow) {
  struct held_exec *held = held_execs;
  while (held && (!awaits_answer(held) || held->id != id)) held = held->next;
  if (!held) return;
  if (!allow && held->state == HELD_LOADED && step_to_exit(held->pid, 0)) {
    held->state = EXITING;
    return;
  }
  release(held, allow);
  remove_held(held);
}

void gate_refuse_held(void) {
  for (struct held_exec *held = held_execs, *next; held; held = next) {
    next = held->next;
    gate_on_answer(held->id, false);
  }
}

void gate_resend_reports(void) {
  for (struct held_exec *held = held_execs; held; held = held->next) {
    if (awaits_answer(held)) daemon_send(&held->report);
  }
}

// Withdraws the held programs that have a terminating signal pending. Returns the time until the next check, or -1.
int gate_check_holds(void) {
  if (!held_execs) {
    next_check_ms = 0;
    return -1;
  }
  int64_t now = now_ms();
  if (next_check_ms == 0) next_check_ms = now + HOLD_CHECK_MS;
  if (now < next_check_ms) return (int)(next_check_ms - now);
  next_check_ms = now + HOLD_CHECK_MS;
  for (struct held_exec *held = held_execs, *next; held; held = next) {
    next = held->next;
    bool dies_of_it = false, in_call = held->state == HELD_IN_CALL;
    if (!awaits_answer(held)) continue;
    bool abandoned = in_call && !is_call_waiting(held->notification);
    if (!abandoned && !has_terminating_signal(held->pid, &dies_of_it)) continue;
    // A shell leaves its loop only if the child dies of the real signal, not of SIGKILL.
    daemon_report("gone", held->id);
    if (dies_of_it && !in_call) {
      held->state = DYING;
      ptrace(PTRACE_CONT, held->pid, NULL, NULL);
    } else {
      release(held, false);
      remove_held(held);
    }
  }
  return HOLD_CHECK_MS;
}
