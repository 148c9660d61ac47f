// The input is a sequence of events: execs, signals, deaths, debuggers, valid and invalid answers, and daemon restarts.
// Property: a held program resumes only when the daemon allows the exact id that it was reported under.
#include "harness.h"

#define PROCESSES 4
#define FIRST_PID 100
#define DEBUGGER_PID 99

static struct process {
  enum { RUNS, STOPPED_AT_EXEC, WAITS_IN_CALL, TAKES_SIGNAL, KILLED } state;
  bool has_other_tracer, is_readable, has_fatal_signal;
  bool is_reported;
  uint32_t id;
} processes[PROCESSES];

static struct seccomp_notif next_call;
static int64_t allowed_id = -1;
static int64_t clock_ms = 1;
static bool outlives_daemon;

static struct process *process_of(uint64_t pid) {
  assert(pid >= FIRST_PID && pid < FIRST_PID + PROCESSES);
  return &processes[pid - FIRST_PID];
}

static void resume_process(struct process *process) {
  if (process->state != RUNS && process->state != KILLED) assert(process->is_reported && process->id == allowed_id);
  if (process->state != KILLED) process->state = RUNS;
}

static long trace_stub(int request, pid_t pid) {
  struct process *process = process_of(pid);
  if (request == PTRACE_DETACH) resume_process(process);
  if (request == PTRACE_CONT) {
    assert(process->has_fatal_signal);
    process->state = TAKES_SIGNAL;
  }
  return process->has_other_tracer ? -1 : 0;
}

// A notification's id is its caller's.
static int listener_stub(unsigned long request, void *argument) {
  if (request == SECCOMP_IOCTL_NOTIF_RECV) *(struct seccomp_notif *)argument = next_call;
  if (request != SECCOMP_IOCTL_NOTIF_SEND) return 0;
  struct seccomp_notif_resp *response = argument;
  if (response->id == DEBUGGER_PID) return 0;
  struct process *process = process_of(response->id);
  if (response->error) process->state = RUNS;
  else resume_process(process);
  return 0;
}

static void on_report(const char *bytes, size_t length) {
  if (strcmp(bytes, "loaded") && strcmp(bytes, "requested")) return;
  const char *id = bytes + strlen(bytes) + 1, *pid = id + strlen(id) + 1;
  process_of(atoi(pid))->id = atoi(id);
  process_of(atoi(pid))->is_reported = true;
}

static bool describe(struct buffer *to, pid_t pid) {
  add_field(to, "program");
  return process_of(pid)->is_readable;
}

bool describe_loaded(struct buffer *to, pid_t pid) { return describe(to, pid); }
bool describe_requested(struct buffer *to, const struct seccomp_notif *call) { return describe(to, call->pid); }
bool is_path_missing(const struct seccomp_notif *call) { return false; }
bool is_terminating_signal(int signal) { return signal == SIGINT; }
bool has_terminating_signal(pid_t pid, bool *dies_of_it) { return *dies_of_it = process_of(pid)->has_fatal_signal; }
bool step_to_exit(pid_t pid, int status) {
  if (process_of(pid)->has_fatal_signal) return false;
  process_of(pid)->state = TAKES_SIGNAL;
  return true;
}
bool is_persistent(void) { return outlives_daemon; }
int64_t now_ms(void) { return clock_ms; }
void expect_event(void) {}
void reap_on_signal(bool on) {}
void await_child(int timeout_ms) { clock_ms += timeout_ms; }
void on_sigaction(const struct seccomp_notif *call) {}
void network_start(pid_t pid) {}
void network_on_notification(const struct seccomp_notif *call) {}
void end_deferral(pid_t tid, struct deferral *deferral) {}
void deferral_on_signal(pid_t tid, struct deferral *deferral, int signal) {}
void deferral_on_call(pid_t tid, struct deferral *deferral) {}
bool needs_call_stops(const struct deferral *deferral) { return false; }
void resume_write(pid_t tid, struct short_write *write, int signal) {}
void end_write(pid_t tid, struct short_write *write) {}

#define ptrace(request, pid, ...) trace_stub(request, pid)
#define ioctl(fd, request, argument) listener_stub(request, (void *)(argument))
#define kill(pid, signal) (process_of(pid)->state = KILLED)
#define open(...) ignore(-1, __VA_ARGS__)
#define waitid(...) ignore(-1, __VA_ARGS__)
#include <buffer.c>
#include <debuggers.c>
#include <gate.c>
#include <connection.c>
#include <plan.c>
#include <tracees.c>

static void start_program(pid_t pid, uint8_t choice) {
  struct process *process = process_of(pid);
  if (process->state != RUNS) return;
  bool has_other_tracer = choice & 1;
  *process = (struct process){has_other_tracer ? WAITS_IN_CALL : RUNS, has_other_tracer, choice & 6};
  next_call = (struct seccomp_notif){pid, pid, .data.nr = SYS_execve};
  gate_on_notification();
  if (has_other_tracer) return;
  process->state = STOPPED_AT_EXEC;
  gate_on_status(pid, PTRACE_EVENT_EXEC << 16 | W_STOPCODE(SIGTRAP));
}

static void attach_debugger(pid_t pid) {
  next_call = (struct seccomp_notif){DEBUGGER_PID, DEBUGGER_PID, .data = {.nr = SYS_ptrace, .args = {PTRACE_SEIZE, pid}}};
  gate_on_notification();
  struct tracee *tracee = find_tracee(pid);
  if (process_of(pid)->state == STOPPED_AT_EXEC) assert(tracee && tracee->until == UNTIL_VERDICT);
}

static void end_process(pid_t pid) {
  *process_of(pid) = (struct process){0};
  gate_on_status(pid, SIGKILL);
}

static void receive_answer(uint32_t word, size_t length) {
  from_daemon = (struct input){(uint8_t *)&word, length};
  uint32_t answer;
  allowed_id = length == sizeof word && word % 2 ? (int64_t)word / 2 : -1;
  if (daemon_read(&answer, sizeof answer)) gate_on_answer(answer >> 1, answer & 1);
  else if (!outlives_daemon) gate_refuse_held();
  allowed_id = -1;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
  struct input input = {bytes, length};
  outlives_daemon = length % 2;
  // Close to where ids wrap around.
  last_id = length % 3 ? 0 : INT32_MAX - 2;
  connect_socket();
  for (uint8_t event[2]; take(&input, event, sizeof event) == sizeof event;) {
    pid_t pid = FIRST_PID + event[0] % PROCESSES;
    struct process *process = process_of(pid);
    uint32_t word = 0;
    switch (event[0] / PROCESSES % 9) {
    case 0: start_program(pid, event[1]); break;
    case 1: end_process(pid); break;
    case 2: receive_answer(process->id * 2 + event[1] % 2, sizeof word); break;
    case 3:
      take(&input, &word, sizeof word);
      receive_answer(word, sizeof word);
      break;
    case 4: process->has_fatal_signal = true; break;
    case 5:
      clock_ms += event[1];
      gate_check_holds();
      break;
    case 6:
      if (process->state == TAKES_SIGNAL) gate_on_status(pid, W_STOPCODE(event[1] % 32));
      break;
    case 7: attach_debugger(pid); break;
    default:
      if (daemon_fd() >= 0) receive_answer(0, event[1] % sizeof word);
      else if (outlives_daemon && daemon_reconnect()) gate_resend_reports();
    }
  }
  // No held program is lost, and no state remains for a process that has exited.
  gate_refuse_held();
  for (pid_t pid = FIRST_PID; pid < FIRST_PID + PROCESSES; pid++) {
    assert(process_of(pid)->state != STOPPED_AT_EXEC && process_of(pid)->state != WAITS_IN_CALL);
    end_process(pid);
  }
  assert(!held_execs && !tracees);
  return 0;
}
