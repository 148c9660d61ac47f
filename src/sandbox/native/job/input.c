// A program can reopen its stdin for writing, through /proc/self/fd/0. It could then change a file outside the sandbox,
// or add commands to the script that its caller's shell reads. So it gets a pipe of its own instead. The caller's
// input is consumed only as far as the program reads, since the rest may be meant for the next command.
#include "../supervisor.h"

// The pipe has room for one piece, and so becomes writable just when the program has read all of it.
#define PIECE_BYTES 4096

static char piece[PIECE_BYTES];

// Copies the next piece without consuming it. Returns its length, or 0 at the end.
static ssize_t offer(int sink, bool is_pipe) {
  if (!is_pipe) {
    ssize_t length = pread(STDIN_FILENO, piece, sizeof piece, lseek(STDIN_FILENO, 0, SEEK_CUR));
    return length > 0 ? write(sink, piece, (size_t)length) : 0;
  }
  for (;;) {
    struct pollfd ends[] = {{STDIN_FILENO, POLLIN, 0}, {sink, 0, 0}};
    if (poll(ends, 2, -1) < 0) continue;
    if (ends[1].revents) return 0;
    ssize_t length = tee(STDIN_FILENO, sink, sizeof piece, SPLICE_F_NONBLOCK);
    if (length >= 0 || errno != EAGAIN) return length;
    poll(&(struct pollfd){sink, POLLOUT, 0}, 1, -1);
  }
}

static bool consume(ssize_t length, bool is_pipe) {
  if (length <= 0) return false;
  if (!is_pipe) return lseek(STDIN_FILENO, length, SEEK_CUR) >= 0;
  // Another reader may have taken it.
  return poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) < 1 || read(STDIN_FILENO, piece, (size_t)length) >= 0;
}

static _Noreturn void feed(int sink, bool is_pipe) {
  for (ssize_t length; (length = offer(sink, is_pipe)) > 0;) {
    struct pollfd end = {sink, POLLOUT, 0};
    while (poll(&end, 1, -1) < 0) continue;
    int unread = 0;
    if (end.revents & POLLERR) ioctl(sink, FIONREAD, &unread);
    if (!consume(length - unread, is_pipe) || end.revents & POLLERR) break;
  }
  _exit(0);
}

// A terminal is the program's own already, and a socket cannot be reopened.
void replace_input(void) {
  struct stat input;
  if (fstat(STDIN_FILENO, &input) || S_ISCHR(input.st_mode) || S_ISSOCK(input.st_mode)) return;
  int ends[2];
  if (pipe(ends) || fcntl(ends[1], F_SETPIPE_SZ, PIECE_BYTES) < 0) fail("make a pipe");
  pid_t feeder = fork();
  if (feeder < 0) fail("start a process");
  if (feeder == 0) {
    int others[] = {ends[0], STDOUT_FILENO, STDERR_FILENO, JOB_FD, daemon_fd()};
    for (size_t at = 0; at < sizeof others / sizeof *others; at++) close(others[at]);
    feed(ends[1], S_ISFIFO(input.st_mode));
  }
  if (dup2(ends[0], STDIN_FILENO) < 0) fail("pass the input");
  close(ends[0]);
  close(ends[1]);
}

// The feeder ends with the pipe's last reader, so the supervisor must not be one.
void release_input(void) {
  int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
  if (nothing < 0 || dup2(nothing, STDIN_FILENO) < 0) fail("let go of the input");
  close(nothing);
}
