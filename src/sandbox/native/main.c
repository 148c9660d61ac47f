#include "supervisor.h"
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define POLITE_MS 1500
// A process that outlasts this is stuck in the kernel, or is not ours to kill.
#define FIRM_MS 3000
#define SWEEP_MS 20
// Bubblewrap's own process inside the sandbox follows the program out within this time, unless others are left.
#define FOLLOW_MS 5
#define RETRY_MS 100
#define PEER_FD 3
#define CLOSE_RANGE 436

static pid_t child;
static volatile sig_atomic_t exit_code = -1, is_ending;

_Noreturn void fail(const char *what) {
  fprintf(stderr, "ptygate: could not %s: %s\n", what, strerror(errno));
  _exit(EXIT_SETUP);
}

static _Noreturn void leave(void) {
  int code = exit_code < 0 ? 128 + SIGKILL : exit_code;
  if (is_lasting()) linger(code);
  _exit(code);
}

static void reap(int unused) {
  (void)unused;
  int status;
  pid_t pid;
  while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
    gate_on_status(pid, status);
    if (pid != child || WIFSTOPPED(status) || exit_code >= 0) continue;
    exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    is_ending = true;
  }
  if (pid < 0 && errno == ECHILD) leave();
}

static sigset_t child_signal(void) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, SIGCHLD);
  return only;
}

// `reap` is no safe handler, so this may be on only around a bare system call.
void reap_on_signal(bool on) {
  sigset_t only = child_signal();
  sigprocmask(on ? SIG_UNBLOCK : SIG_BLOCK, &only, NULL);
}

// Reaps, once a child or a tracee has changed state or the time is up.
void await_child(int timeout_ms) {
  sigset_t only = child_signal();
  sigtimedwait(&only, NULL, &(struct timespec){timeout_ms / 1000, timeout_ms % 1000 * 1000000});
  reap(SIGCHLD);
}

static void on_signals(int fd) {
  struct signalfd_siginfo signals[4];
  ssize_t length = read(fd, signals, sizeof signals);
  for (ssize_t at = 0; at < length / (ssize_t)sizeof *signals; at++) is_ending |= signals[at].ssi_signo == SIGTERM;
  reap(SIGCHLD);
}

// Ends the whole tree, politely and then firmly. Returns the time until the next step.
static int sweep(void) {
  static int64_t since_ms, next_ms;
  static bool has_asked, saw_any;
  int64_t now = now_ms();
  if (since_ms == 0) {
    since_ms = now;
    next_ms = exit_code < 0 ? now : now + FOLLOW_MS;
  }
  if (now < next_ms) return (int)(next_ms - now);
  if (now - since_ms > POLITE_MS + FIRM_MS) {
    // Children are left that /proc did not show. The daemon looks for itself when a signal has ended a supervisor.
    if (!saw_any && !is_lasting()) raise(SIGKILL);
    leave();
  }
  // Bubblewrap is spared, so that it lives to pass on the program's exit code.
  if (!has_asked) signal_descendants(SIGTERM, plan_item(TAG_WRAPPER) ? child : 0);
  else saw_any = signal_descendants(SIGKILL, 0);
  next_ms = now + (has_asked ? SWEEP_MS : POLITE_MS);
  has_asked = true;
  return (int)(next_ms - now);
}

// Returns the time until the next attempt to reach a daemon, or -1.
static int mind_link(void) {
  if (link_fd() >= 0) return -1;
  if (is_ending || !is_lasting() || is_forsaken()) {
    gate_refuse_held();
    is_ending = true;
    return -1;
  }
  if (link_retry()) gate_report_again();
  return link_fd() < 0 ? RETRY_MS : -1;
}

static int sooner(int one_ms, int other_ms) { return one_ms < 0 || (other_ms >= 0 && other_ms < one_ms) ? other_ms : one_ms; }

static _Noreturn void supervise(const char *socket_path) {
  // Every signal is blocked, so no call here is ever interrupted.
  sigset_t signals;
  sigfillset(&signals);
  sigprocmask(SIG_SETMASK, &signals, NULL);
  if (prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)) fail("become the supervisor");
  // Nothing that the daemon had open may reach a terminal.
  syscall(CLOSE_RANGE, 3, ~0U, 0);
  if (isatty(0)) ioctl(0, TIOCNOTTY);
  link_open(socket_path);

  int listener;
  child = launch(&listener);
  if (listener >= 0) gate_start(listener);
  else if (!plan_item(TAG_GATE)) link_tell_root(child);

  struct pollfd sources[] = {
      {signalfd(-1, &signals, SFD_NONBLOCK), POLLIN, 0},
      {listener, POLLIN, 0},
      {-1, POLLIN, 0},
      {is_lasting() ? STDIN_FILENO : -1, 0, 0}, // Hangs up when the pane is killed.
  };
  if (sources[0].fd < 0 || sigaction(SIGCHLD, &(struct sigaction){.sa_handler = reap}, NULL)) fail("watch for signals");
  for (;;) {
    int timeout = gate_check_holds();
    timeout = sooner(timeout, check_tracees());
    timeout = sooner(timeout, mind_link());
    timeout = sooner(timeout, is_ending ? sweep() : -1);
    sources[2].fd = link_fd();
    if (await_events(sources, 4, timeout) < 0) continue;
    // First, since a signal interrupts the caller until its notification is received.
    if (sources[1].revents & POLLIN) gate_on_notification();
    else if (sources[1].revents) sources[1].fd = -1;
    if (sources[0].revents) on_signals(sources[0].fd);
    if (sources[3].revents) {
      sources[3].fd = -1;
      is_ending = true;
    }
    uint32_t answer;
    if (sources[2].revents && link_read(&answer, sizeof answer)) gate_on_answer(answer >> 1, answer & 1);
  }
}

// Node cannot ask the kernel who is at the other end of a socket.
static int print_peer(void) {
  struct ucred peer;
  if (getsockopt(PEER_FD, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer})) fail("identify the caller");
  return printf("%d %u\n", peer.pid, peer.uid) < 0;
}

int main(int argc, char **argv) {
  const char *mode = argc > 1 ? argv[1] : "";
  if (argc == 3 && !strcmp(mode, "supervise")) supervise(argv[2]);
  if (!strcmp(mode, "enter")) enter_from_wrapper();
  if (argc > 2 && !strcmp(mode, "mount")) return mount_beside(argv[2], argv + 3);
  if (!strcmp(mode, "complete-writes")) return complete_paused_writes(argv + 2);
  if (!strcmp(mode, "copy-pipe")) return copy_pipe();
  if (!strcmp(mode, "peer")) return print_peer();
  if (!strcmp(mode, "landlock-abi")) return printf("%d\n", landlock_abi()) < 0;
  fputs("This program is started by ptygate.\n", stderr);
  return 2;
}
