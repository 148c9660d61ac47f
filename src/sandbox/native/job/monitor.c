// Job control for `ptygate wrap`. The kernel discards SIGTSTP in an orphaned process group, so the program needs a
// parent in its own session: this monitor. src/cli/wrap/job.ts is the other end of its socket.
#include "../supervisor.h"
#include <sys/signalfd.h>

// A message is one of these and a signal number.
enum { SIGNAL_PROGRAM = 'p', SIGNAL_GROUP = 'g', FOREGROUND = 'f', BACKGROUND = 'b' };
enum { STOPPED = 's', KILLED = 'k' };

static int terminal = -1;
static pid_t program, foreground_group;

static void report(char kind, int signal) { send(JOB_FD, (char[]){kind, (char)signal}, 2, MSG_NOSIGNAL); }

// A wrapped shell may have given the terminal to a job of its own, which gets it back.
static void set_foreground(bool is_foreground) {
  pid_t current = tcgetpgrp(terminal);
  if (current > 0 && current != getpid()) foreground_group = current;
  if (!is_foreground) tcsetpgrp(terminal, getpid());
  else if (tcsetpgrp(terminal, foreground_group)) tcsetpgrp(terminal, program);
}

static void on_message(void) {
  unsigned char message[2];
  if (recv(JOB_FD, message, sizeof message, MSG_WAITALL) != sizeof message) {
    // The supervisor ends whatever survives this.
    kill(-program, SIGHUP);
    _exit(128 + SIGHUP);
  }
  if (message[0] == FOREGROUND || message[0] == BACKGROUND) set_foreground(message[0] == FOREGROUND);
  if (message[1]) kill(message[0] == SIGNAL_PROGRAM ? program : -program, message[1]);
}

static void on_signal(int signals) {
  struct signalfd_siginfo info;
  // The monitor gets this in place of a program that is in the background.
  if (read(signals, &info, sizeof info) > 0 && info.ssi_signo == SIGWINCH) kill(-program, SIGWINCH);
  // A freeze is never seen here: it stops parents first, and continues them last.
  int status;
  if (waitpid(program, &status, WNOHANG | WUNTRACED) <= 0) return;
  if (WIFEXITED(status)) _exit(WEXITSTATUS(status));
  if (WIFSTOPPED(status)) return report(STOPPED, WSTOPSIG(status));
  report(KILLED, WTERMSIG(status));
  _exit(128 + WTERMSIG(status));
}

static _Noreturn void monitor(const sigset_t *all) {
  struct pollfd sources[] = {{signalfd(-1, all, 0), POLLIN, 0}, {JOB_FD, POLLIN, 0}};
  if (sources[0].fd < 0) fail("watch for signals");
  for (;;) {
    if (poll(sources, 2, -1) < 0) continue;
    if (sources[0].revents) on_signal(sources[0].fd);
    if (sources[1].revents) on_message();
  }
}

// Returns in the child, which is to become the program.
void fork_job(void) {
  for (int fd = STDERR_FILENO; fd >= 0; fd--) terminal = isatty(fd) ? fd : terminal;
  if (setsid() < 0 || (terminal >= 0 && ioctl(terminal, TIOCSCTTY, 0))) fail("take over the terminal");
  sigset_t all, original;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &original);
  // Otherwise the program could trace the monitor, or take its socket.
  if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) || (program = fork()) < 0) fail("start a process");
  // Both do this, since either may run first.
  setpgid(program, program);
  foreground_group = program;
  if (program > 0) monitor(&all);
  close(JOB_FD);
  if (terminal >= 0 && *plan_item(TAG_JOB) == FOREGROUND && tcsetpgrp(terminal, getpid())) fail("take over the terminal");
  // The supervisor must be able to inspect the exec that follows.
  prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
  sigprocmask(SIG_SETMASK, &original, NULL);
}
