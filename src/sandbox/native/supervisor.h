// The supervisor keeps a terminal's processes together, and reports each program to the daemon before its first
// instruction. It holds no policy. ../supervisor.ts is the other end of its socket.
#pragma once
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <sys/user.h>
#include <unistd.h>

struct seccomp_notif;

// The exit code when the program could not be started, as for env(1).
#define EXIT_SETUP 125

#define BIT(signal) (1ULL << ((signal) - 1))
// The kernel raises these for the instruction that a thread is at, and kills a thread that has them blocked.
#define FAULT_SIGNALS (BIT(SIGILL) | BIT(SIGTRAP) | BIT(SIGBUS) | BIT(SIGFPE) | BIT(SIGSEGV) | BIT(SIGSYS))

// main.c
_Noreturn void fail(const char *what);
void reap_on_signal(bool on);
void await_child(int timeout_ms);

// buffer.c
struct buffer {
  char *bytes;
  size_t length, room;
};
void add_bytes(struct buffer *to, const void *bytes, size_t length);
void add_field(struct buffer *to, const char *text);
void add_number(struct buffer *to, long number);
bool add_rest(struct buffer *to, int fd);
bool add_proc_file(struct buffer *to, pid_t pid, const char *name);

// plan.c: what to start and how, as NUL-terminated items that each begin with one of these tags.
enum tag {
  TAG_ARGUMENT = 'A',
  TAG_VARIABLE = 'E',
  TAG_DIRECTORY = 'D',
  TAG_GATE = 'G',
  TAG_WRAPPER = 'W', // One argument of the bubblewrap command, which ends by running `enter`.
  TAG_MOUNT = 'V',   // A mount to verify: the device and inode that it must show, or zeros, and its path.
  TAG_LATE_MOUNT = 'R', // A step for late-mounts.c.
  TAG_CONFINED = 'C',
  TAG_NO_UNIX_SOCKETS = 'U',
  TAG_LIST = 'l', // These three are Landlock's allow-list.
  TAG_READ = 'r',
  TAG_WRITE = 'w',
  TAG_PROCESSES = 'P',
  TAG_MEMORY = 'M',
  TAG_LASTING = 'L', // It outlives the daemon. Two items: what to print before and after the exit code.
};
#define TAGS "AEDGWVRCUlrwPML"
extern struct buffer plan;
char **plan_list(enum tag tag);
const char *plan_item(enum tag tag);
bool plan_is_sound(void);

// link.c
void link_open(const char *path);
bool link_retry(void);
int link_fd(void);
bool link_read(void *bytes, size_t length);
void link_send(const struct buffer *message);
void link_tell(const char *kind, long number);
void link_tell_root(pid_t pid);

// filter.c
int install_filter(void);

// landlock.c
int landlock_abi(void);
void apply_landlock(void);

// mounts.c
void verify_mounts(void);

// late-mounts.c
void mount_in(int namespace, char **steps);
int mount_beside(const char *pid, char **steps);

// pipe.c
int copy_pipe(void);

// launch.c
pid_t launch(int *listener);
_Noreturn void enter(void);
_Noreturn void enter_from_wrapper(void);

// describe.c
bool peek(pid_t pid, uint64_t address, void *bytes, size_t length);
bool describe_loaded(struct buffer *to, pid_t pid);
bool describe_requested(struct buffer *to, const struct seccomp_notif *call);
bool ends_programs(int signal);
bool names_nothing(const struct seccomp_notif *call);
bool has_handler(pid_t tid, int signal);
bool must_end(pid_t pid, bool *by_itself);

// deferral.c
struct deferral {
  bool is_on;
  uint64_t own_mask; // The signals that the thread itself has blocked.
  int64_t until_ms;
  int stops;         // Signal and system call stops since the thread was last seen to get on.
  int stalls;        // Signals in a row with no system call between them, except in their handlers.
  bool has_called;   // Whether the last system call since the last signal was other than a handler's return.
};
void end_deferral(pid_t tid, struct deferral *deferral);
void deferral_on_signal(pid_t tid, struct deferral *deferral, int signal);
void deferral_on_call(pid_t tid, struct deferral *deferral);
bool needs_call_stops(const struct deferral *deferral);

// writes.c
struct short_write {
  bool is_resumed;
  struct user_regs_struct registers; // As the first call left them.
};
void resume_write(pid_t tid, struct short_write *write, int signal);
void end_write(pid_t tid, struct short_write *write);

// paused-writes.c
int complete_paused_writes(char **pids);

// tracees.c
enum tracing {
  UNTIL_STOP,    // For one exec, or a debugger wants it.
  UNTIL_EXEC,    // It has a handler without SA_RESTART.
  UNTIL_VERDICT, // It has loaded a program, and the gate holds it.
  UNTIL_WRITTEN, // A pause has cut its write short.
};
struct tracee {
  struct tracee *next;
  pid_t tid;
  enum tracing until;
  int first_stop; // Its wait status, while it is left there until its parent tells whether it inherited a deferral.
  struct deferral deferral;
  struct short_write write;
};
extern struct tracee *tracees;
struct tracee *find_tracee(pid_t tid);
bool seize(pid_t tid, enum tracing until);
void detach(pid_t tid, int signal);
void tracee_on_status(pid_t tid, int status);
int check_tracees(void);

// handlers.c
void on_sigaction(const struct seccomp_notif *call);

// debuggers.c
bool is_tracing(pid_t tid, int signal);
void on_ptrace(const struct seccomp_notif *call);

// gate.c
void gate_start(int listener);
void respond(uint64_t notification, int error);
void gate_on_notification(void);
void gate_on_status(pid_t pid, int status);
void gate_on_answer(uint32_t id, bool allow);
void gate_refuse_held(void);
void gate_report_again(void);
int gate_check_holds(void);

// lasting.c
bool is_lasting(void);
bool is_forsaken(void);
void linger(int exit_code);

// wait.c
int64_t now_ms(void);
void expect_event(void);
int await_events(struct pollfd *sources, int count, int timeout_ms);

// tree.c
bool signal_descendants(int signal, pid_t spared);
