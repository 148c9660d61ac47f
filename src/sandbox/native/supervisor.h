// The supervisor is the subreaper of a terminal's processes, and reports each program to the daemon before its first
// instruction. It contains no policy. ../supervisor/supervisor.ts is the other end of its socket.
#pragma once
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

// The exit code when the program could not be started, as for env(1).
#define EXIT_SETUP 125

// Not every C library declares these.
enum { OPENAT2 = 437, NO_MAGIC_LINKS = 0x02, NO_SYMLINKS = 0x04, IN_ROOT = 0x10, MOUNT_ROOT = 0x2000 };
// Kernel-internal errnos of an interrupted call, which is restarted with SA_RESTART, or regardless of it.
enum { ERESTARTSYS = 512, ERESTARTNOINTR = 513 };

#define BIT(signal) (1ULL << ((signal) - 1))
// The kernel raises these for the current instruction, and kills a thread that has them blocked.
#define FAULT_SIGNALS (BIT(SIGILL) | BIT(SIGTRAP) | BIT(SIGBUS) | BIT(SIGFPE) | BIT(SIGSEGV) | BIT(SIGSYS))
#define TERMINATING_SIGNALS (BIT(SIGINT) | BIT(SIGTERM) | BIT(SIGHUP) | BIT(SIGQUIT))

// main.c
_Noreturn void fail(const char *what);

// supervise.c
_Noreturn void supervise(const char *socket_path);
void reap_on_signal(bool on);
void await_child(int timeout_ms);

// buffer.c
struct buffer {
  char *bytes;
  size_t length, capacity;
};
void add_bytes(struct buffer *to, const void *bytes, size_t length);
void add_field(struct buffer *to, const char *text);
void add_number(struct buffer *to, long number);
bool add_until_eof(struct buffer *to, int fd);
bool add_proc_file(struct buffer *to, pid_t pid, const char *name);

// plan.c: what to start and how, as NUL-terminated items that each begin with one of these tags.
enum tag {
  TAG_ARGUMENT = 'A',
  TAG_VARIABLE = 'E',
  TAG_DIRECTORY = 'D',
  TAG_GATE = 'G',
  TAG_WRAPPER = 'W', // One argument of the bubblewrap command, which ends by running `enter`.
  TAG_MOUNT = 'V',   // A mount to verify: the device and inode that it must have, or zeros, and its path.
  TAG_LATE_MOUNT = 'R', // A step for late-mounts.c.
  TAG_CONFINED = 'C',
  TAG_NO_UNIX_SOCKETS = 'U', // Except those of the brokers.
  TAG_NETWORK = 'N',         // Gate the network.
  TAG_DIVERT = 'T',          // With an open network: a port whose connections still go to the egress proxy.
  TAG_LIST = 'l', // These three are Landlock's allow-list.
  TAG_READ = 'r',
  TAG_WRITE = 'w',
  TAG_PROCESSES = 'P',
  TAG_MEMORY = 'M',
  TAG_PERSISTENT = 'L', // Outlive the daemon. Two items: the text before and after the exit code.
  TAG_JOB = 'J',        // Run under a job monitor, at first in the foreground (f) or the background (b).
};
#define TAGS "AEDGWVRCUNTlrwPMLJ"
extern struct buffer plan;
char **plan_list(enum tag tag);
const char *plan_item(enum tag tag);
bool plan_is_valid(void);

// connection.c
void daemon_connect(const char *path);
bool daemon_reconnect(void);
int daemon_fd(void);
bool daemon_read(void *bytes, size_t length);
void daemon_send(const struct buffer *message);
void daemon_report(const char *kind, long number);
void daemon_report_root(pid_t pid);

// filter.c
int install_filter(void);

// landlock.c
int landlock_abi(void);
void apply_landlock(void);

// verify-mounts.c
void verify_mounts(void);

// late-mounts.c
void mount_in_namespace(int namespace, char **steps);
int mount_in_running_sandbox(const char *pid, char **steps);

// launch.c
int pass_descriptor(int socket, int fd);
void drop_capabilities(void);
pid_t launch(int *listener);
_Noreturn void enter(void);
_Noreturn void enter_from_wrapper(void);

// job/input.c
void replace_input(void);
void release_input(void);

// job/monitor.c
// The socket to `ptygate wrap`, which passes it as descriptor 3. launch.c needs the numbers below this one.
#define JOB_FD 5
void fork_job(void);

// job/refusal.c
// In place of an answer. No exec has this id.
#define PRINT_MESSAGE UINT32_MAX
void print_as_program(void);
bool step_to_exit(pid_t pid, int status);

// describe.c
bool peek(pid_t pid, uint64_t address, void *bytes, size_t length);
bool describe_loaded(struct buffer *to, pid_t pid);
bool describe_requested(struct buffer *to, const struct seccomp_notif *call);
bool is_terminating_signal(int signal);
bool is_path_missing(const struct seccomp_notif *call);
bool has_handler(pid_t tid, int signal);
bool has_signal(pid_t tid, uint64_t signals);
bool has_terminating_signal(pid_t pid, bool *dies_of_it);

// signal-deferral.c
struct deferral {
  bool is_active;
  uint64_t original_mask; // The signals that the thread itself has blocked.
  int64_t until_ms;
  int stops;         // Signal and system call stops since the thread was last seen to make progress.
  int stalls;        // Signals in a row with no system call between them, except in their handlers.
  bool has_called;   // Whether the last system call since the last signal was other than a handler's return.
  bool is_past_notification; // The restarted call was let through, so it is the call itself that a signal interrupts.
};
void on_sigaction(const struct seccomp_notif *call);
void end_deferral(pid_t tid, struct deferral *deferral);
void deferral_on_signal(pid_t tid, struct deferral *deferral, int signal);
void deferral_on_call(pid_t tid, struct deferral *deferral);
bool needs_call_stops(const struct deferral *deferral);

// short-writes.c
struct short_write {
  bool is_resumed;
  struct user_regs_struct registers; // As the first call left them.
};
void resume_write(pid_t tid, struct short_write *write, int signal);
void end_write(pid_t tid, struct short_write *write);
int complete_paused_writes(char **pids);

// tracees.c
enum tracing {
  UNTIL_STOP,    // For one exec, or until a debugger can attach.
  UNTIL_EXEC,    // It has a handler without SA_RESTART.
  UNTIL_VERDICT, // It has loaded a program, and the gate holds it.
  UNTIL_WRITTEN, // A pause has cut its write short.
};
struct tracee {
  struct tracee *next;
  pid_t tid;
  enum tracing until;
  int first_stop; // A new child's wait status. It stays stopped until its parent's fork event shows any deferral.
  struct deferral deferral;
  struct short_write write;
};
extern struct tracee *tracees;
struct tracee *find_tracee(pid_t tid);
bool seize(pid_t tid, enum tracing until);
void detach(pid_t tid, int signal);
void tracee_on_status(pid_t tid, int status);
int check_tracees(void);

// debuggers.c
bool is_tracee_notice(pid_t tid, int signal);
void on_ptrace(const struct seccomp_notif *call);

// gate.c
void gate_start(int listener);
void respond(uint64_t notification, int error);
void respond_with_result(uint64_t notification, int error);
bool is_call_waiting(uint64_t notification);
void gate_on_notification(void);
void gate_on_status(pid_t pid, int status);
void gate_on_answer(uint32_t id, bool allow);
void gate_refuse_held(void);
void gate_resend_reports(void);
int gate_check_holds(void);

// network/
bool is_network_supervised(void);
void network_start(pid_t pid);
void network_on_notification(const struct seccomp_notif *call);
void network_on_proxy_ready(bool is_ready);
int network_fd(void);
void network_on_events(void);
int check_network(void);

// persistent.c
bool is_persistent(void);
bool is_socket_directory_deleted(void);
void print_exit_and_wait(int exit_code);

// event-wait.c
int64_t now_ms(void);
int sooner(int one_ms, int other_ms);
void expect_event(void);
int await_events(struct pollfd *sources, int count, int timeout_ms);
