// The exec gate. A notification only triggers it: the caller is traced for the length of its exec, and is judged at
// the stop that follows, when its program is loaded and cannot be swapped. Then it is let go, so debuggers work.
#include "supervisor.h"
#include <linux/seccomp.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

// Signals only queue while a process is held, and the kernel reports none of them, so holds are looked at this often.
#define HOLD_CHECK_MS 25
// Linux 6.6: the caller and the supervisor wake each other on one CPU.
#define SET_FLAGS _IOW('!', 4, uint64_t)
#define SYNC_WAKE_UP 1UL

enum state {
  HELD_LOADED,   // Stopped ahead of the program's first instruction.
  HELD_IN_CALL,  // Another tracer has it, so it waits inside the notification.
  DYING,         // Was held, and is taking a fatal signal. It stays traced, or another tracer could take that back.
};

struct subject {
  struct subject *next;
  enum state state;
  pid_t pid;
  uint32_t id;
  uint64_t notification;
  struct buffer report;
};

static struct subject *subjects;
static int listener = -1;
static int own_execs;
static uint32_t last_id;
static int64_t next_check_ms;

// The execs up to that of the plan's program are the launch itself, and nothing else runs before them.
void gate_start(int fd) {
  listener = fd;
  own_execs = plan_item(TAG_WRAPPER) ? 3 : 1;
  ioctl(listener, SET_FLAGS, SYNC_WAKE_UP);
}

static struct subject *find(pid_t pid) {
  struct subject *subject = subjects;
  while (subject && subject->pid != pid) subject = subject->next;
  return subject;
}

static struct subject *hold(pid_t pid, const struct seccomp_notif *call) {
  struct subject *subject = malloc(sizeof *subject);
  if (!subject) fail("allocate memory");
  last_id = (last_id + 1) & INT32_MAX;
  *subject = (struct subject){subjects, call ? HELD_IN_CALL : HELD_LOADED, pid, last_id, call ? call->id : 0, {0}};
  return subjects = subject;
}

static void forget(struct subject *subject) {
  struct subject **place = &subjects;
  while (*place != subject) place = &(*place)->next;
  *place = subject->next;
  free(subject->report.bytes);
  free(subject);
}

static void withdraw(struct subject *subject) {
  if (subject->state != DYING) link_tell("gone", subject->id);
  forget(subject);
}

// With no `error`, the call goes ahead.
void respond(uint64_t notification, int error) {
  struct seccomp_notif_resp response = {
      .id = notification, .error = -error, .flags = error ? 0 : SECCOMP_USER_NOTIF_FLAG_CONTINUE};
  ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

static void release(const struct subject *subject, bool allow) {
  if (subject->state == HELD_IN_CALL) respond(subject->notification, allow ? 0 : EPERM);
  else if (allow) detach(subject->pid, 0);
  else kill(subject->pid, SIGKILL);
}

// With `call` the subject is described from that, and otherwise from what it has loaded.
static void report(pid_t pid, const struct seccomp_notif *call) {
  struct subject *subject = hold(pid, call);
  struct buffer *message = &subject->report;
  add_field(message, call ? "requested" : "loaded");
  add_number(message, subject->id);
  add_number(message, subject->pid);
  bool seen = call ? describe_requested(message, call) : describe_loaded(message, subject->pid);
  if (seen) link_send(message);
  else link_tell("unseen", subject->pid);
  expect_event();
  if (seen && (link_fd() >= 0 || is_lasting())) return;
  release(subject, false);
  forget(subject);
}

// The caller may be traced already. Only the kernel knows, since ids are used again.
static bool trace(pid_t pid) { return seize(pid, UNTIL_STOP) || !ptrace(PTRACE_INTERRUPT, pid, NULL, NULL); }

void gate_on_notification(void) {
  struct seccomp_notif call = {0};
  if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call)) return;
  if (call.data.nr == SYS_rt_sigaction) return on_sigaction(&call);
  if (call.data.nr == SYS_ptrace) return on_ptrace(&call);
  pid_t pid = (pid_t)call.pid;
  if (own_execs > 0) {
    if (--own_execs == 0) link_tell_root(pid);
    respond(call.id, link_fd() >= 0 ? 0 : EPERM);
    return;
  }
  struct subject *subject = find(pid);
  if (subject) withdraw(subject);
  expect_event();
  if (names_nothing(&call)) respond(call.id, ENOENT);
  else if (trace(pid)) {
    respond(call.id, 0);
    // An exec that fails must stop too, or its caller would stay traced.
    ptrace(PTRACE_INTERRUPT, pid, NULL, NULL);
  } else if (!ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call.id)) report(pid, &call);
}

void gate_on_status(pid_t pid, int status) {
  int event = status >> 16;
  // With no event, a stop is a signal on its way.
  long signal = event ? 0 : WSTOPSIG(status);
  struct subject *subject = find(pid);
  if (subject && subject->state == DYING && WIFSTOPPED(status) && event != PTRACE_EVENT_EXEC) {
    ptrace(PTRACE_CONT, pid, NULL, (void *)(ends_programs((int)signal) ? signal : 0));
    return;
  }
  if (subject) withdraw(subject);
  tracee_on_status(pid, status);
  if (event == PTRACE_EVENT_EXEC) report(pid, NULL);
}

void gate_on_answer(uint32_t id, bool allow) {
  struct subject *subject = subjects;
  while (subject && (subject->state == DYING || subject->id != id)) subject = subject->next;
  if (!subject) return;
  release(subject, allow);
  forget(subject);
}

void gate_refuse_held(void) {
  for (struct subject *subject = subjects, *next; subject; subject = next) {
    next = subject->next;
    gate_on_answer(subject->id, false);
  }
}

void gate_report_again(void) {
  for (struct subject *subject = subjects; subject; subject = subject->next) {
    if (subject->state != DYING) link_send(&subject->report);
  }
}

// Ends the holds that a signal has overtaken. Returns the time until the next look, or -1.
int gate_check_holds(void) {
  if (!subjects) {
    next_check_ms = 0;
    return -1;
  }
  int64_t now = now_ms();
  if (next_check_ms == 0) next_check_ms = now + HOLD_CHECK_MS;
  if (now < next_check_ms) return (int)(next_check_ms - now);
  next_check_ms = now + HOLD_CHECK_MS;
  for (struct subject *subject = subjects, *next; subject; subject = next) {
    next = subject->next;
    bool by_itself = false, in_call = subject->state == HELD_IN_CALL;
    if (subject->state == DYING) continue;
    bool abandoned = in_call && ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &subject->notification);
    if (!abandoned && !must_end(subject->pid, &by_itself)) continue;
    // Dying of the real signal, and not of SIGKILL, is what makes a shell leave its loop.
    link_tell("gone", subject->id);
    if (by_itself && !in_call) {
      subject->state = DYING;
      ptrace(PTRACE_CONT, subject->pid, NULL, NULL);
    } else {
      release(subject, false);
      forget(subject);
    }
  }
  return HOLD_CHECK_MS;
}
