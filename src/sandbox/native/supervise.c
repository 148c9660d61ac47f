// The `supervise` mode: the event loop, reaping, and terminating the process tree at the end.
#include "supervisor.h"
#include <sys/signalfd.h>

#define TERM_GRACE_MS 1500
// A process that survives this long is stuck in the kernel, or cannot be signalled by this user.
#define KILL_TIMEOUT_MS 3000
#define KILL_INTERVAL_MS 20
// Bubblewrap's pid 1 exits within this time of the program, unless other processes remain.
#define WRAPPER_EXIT_MS 5
#define RETRY_MS 100
#define CLOSE_RANGE 436

static pid_t child;
static volatile sig_atomic_t exit_code = -1, is_terminating;

static _Noreturn void exit_with_child(void) {
  int code = exit_code < 0 ? 128 + SIGKILL : exit_code;
  if (is_persistent()) print_exit_and_wait(code);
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
    is_terminating = true;
  }
  if (pid < 0 && errno == ECHILD) exit_with_child();
}

static sigset_t child_signal(void) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, SIGCHLD);
  return only;
}

// `reap` is not async-signal-safe, so enable this only around a bare system call.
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
  for (ssize_t at = 0; at < length / (ssize_t)sizeof *signals; at++) is_terminating |= signals[at].ssi_signo == SIGTERM;
  reap(SIGCHLD);
}

struct process {
  pid_t pid, parent;
};

static struct buffer all_processes(void) {
  struct buffer list = {0}, stat = {0};
  DIR *proc = opendir("/proc");
  for (struct dirent *entry; proc && (entry = readdir(proc));) {
    struct process process = {atoi(entry->d_name), 0};
    stat.length = 0;
    if (process.pid <= 0 || !add_proc_file(&stat, process.pid, "stat")) continue;
    // The comm field may contain any character, so parsing starts at its closing parenthesis.
    const char *fields = strrchr(stat.bytes, ')');
    if (fields && sscanf(fields, ") %*c %d", &process.parent) == 1) add_bytes(&list, &process, sizeof process);
  }
  if (proc) closedir(proc);
  // From the sandbox's user namespace, a /proc with hidepid does not show bubblewrap.
  stat.length = 0;
  struct process wrapper = {child, getpid()};
  if (list.length > 0 && exit_code < 0 && !add_proc_file(&stat, child, "stat")) add_bytes(&list, &wrapper, sizeof wrapper);
  free(stat.bytes);
  return list;
}

// Orphans are reparented to the supervisor, so this reaches all that the terminal started. False if there were none.
static bool signal_descendants(int signal, pid_t spared) {
  struct buffer list = all_processes();
  struct process *all = (struct process *)list.bytes;
  size_t count = list.length / sizeof *all, found = 0;
  // Descendants are moved to the front of the array, which serves as the breadth-first queue.
  for (size_t next = 0; next <= found; next++) {
    pid_t parent = next == 0 ? getpid() : all[next - 1].pid;
    for (size_t at = found; at < count; at++) {
      struct process process = all[at];
      if (process.parent != parent) continue;
      all[at] = all[found];
      all[found++] = process;
      if (process.pid == spared) continue;
      kill(process.pid, signal);
      if (signal != SIGTERM) continue;
      // An interactive shell ignores SIGTERM, and a stopped job handles no signal until it is continued.
      kill(process.pid, SIGHUP);
      kill(process.pid, SIGCONT);
    }
  }
  free(list.bytes);
  return found > 0;
}

// Sends SIGTERM and then SIGKILL to all descendants. Returns the time until the next step.
static int terminate_tree(void) {
  static int64_t since_ms, next_ms;
  static bool has_sent_term, saw_any;
  int64_t now = now_ms();
  if (since_ms == 0) {
    since_ms = now;
    next_ms = exit_code < 0 ? now : now + WRAPPER_EXIT_MS;
  }
  if (now < next_ms) return (int)(next_ms - now);
  if (now - since_ms > TERM_GRACE_MS + KILL_TIMEOUT_MS) {
    // Children remain that /proc did not list. When a supervisor dies of a signal, the daemon searches for them itself.
    if (!saw_any && !is_persistent()) raise(SIGKILL);
    exit_with_child();
  }
  // Bubblewrap is spared, so that it can pass on the program's exit code.
  if (!has_sent_term) signal_descendants(SIGTERM, plan_item(TAG_WRAPPER) ? child : 0);
  else saw_any = signal_descendants(SIGKILL, 0);
  next_ms = now + (has_sent_term ? KILL_INTERVAL_MS : TERM_GRACE_MS);
  has_sent_term = true;
  return (int)(next_ms - now);
}

// Returns the time until the next attempt to reach a daemon, or -1.
static int check_connection(void) {
  if (daemon_fd() >= 0) return -1;
  if (is_terminating || !is_persistent() || is_socket_directory_deleted()) {
    gate_refuse_held();
    is_terminating = true;
    return -1;
  }
  if (daemon_reconnect()) gate_resend_reports();
  return daemon_fd() < 0 ? RETRY_MS : -1;
}

_Noreturn void supervise(const char *socket_path) {
  // Every signal is blocked, so no call here is ever interrupted.
  sigset_t signals;
  sigfillset(&signals);
  sigprocmask(SIG_SETMASK, &signals, NULL);
  if (prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)) fail("become the supervisor");
  // Nothing that the daemon had open may reach a terminal.
  syscall(CLOSE_RANGE, 4, ~0U, 0);
  bool has_job_socket = dup2(3, JOB_FD) == JOB_FD;
  close(3);
  if (isatty(0)) ioctl(0, TIOCNOTTY);
  daemon_connect(socket_path);
  errno = EBADF;
  if (!plan_item(TAG_JOB)) close(JOB_FD);
  else if (!has_job_socket) fail("reach `ptygate wrap`");
  else replace_input();

  int listener;
  child = launch(&listener);
  if (plan_item(TAG_JOB)) {
    close(JOB_FD);
    release_input();
  }
  if (listener >= 0) gate_start(listener);
  else if (!plan_item(TAG_GATE)) daemon_report_root(child);

  struct pollfd sources[] = {
      {signalfd(-1, &signals, SFD_NONBLOCK), POLLIN, 0},
      {listener, POLLIN, 0},
      {-1, POLLIN, 0},
      {is_persistent() ? STDIN_FILENO : -1, 0, 0}, // Hangs up when the pane is killed.
      {-1, POLLIN, 0},
  };
  if (sources[0].fd < 0 || sigaction(SIGCHLD, &(struct sigaction){.sa_handler = reap}, NULL)) fail("watch for signals");
  for (;;) {
    int timeout = gate_check_holds();
    timeout = sooner(timeout, check_tracees());
    // Before a reconnection, so that it sees that the daemon was gone.
    timeout = sooner(timeout, check_network());
    timeout = sooner(timeout, check_connection());
    timeout = sooner(timeout, is_terminating ? terminate_tree() : -1);
    sources[2].fd = daemon_fd();
    sources[4].fd = network_fd();
    if (await_events(sources, 5, timeout) < 0) continue;
    // First, since a signal interrupts the caller until its notification is received.
    if (sources[1].revents & POLLIN) gate_on_notification();
    else if (sources[1].revents) sources[1].fd = -1;
    if (sources[0].revents) on_signals(sources[0].fd);
    if (sources[3].revents) {
      sources[3].fd = -1;
      is_terminating = true;
    }
    uint32_t answer;
    if (sources[2].revents && daemon_read(&answer, sizeof answer)) {
      // No exec has id 0, which answers a request for the egress proxy.
      if (answer == PRINT_MESSAGE) print_as_program();
      else if (answer >> 1) gate_on_answer(answer >> 1, answer & 1);
      else network_on_proxy_ready(answer & 1);
    }
    if (sources[4].revents) network_on_events();
  }
}
