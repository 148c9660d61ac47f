// Lets the daemon see what a held program will read from a pipe, without taking it out.
#include "supervisor.h"

// The most that an ordinary user's pipe can hold.
#define PIPE_BYTES (1024 * 1024)
#define WRITER_MS 3000

// Copies standard input to standard output. Fails unless the writer finishes, since only then is all of it there.
int copy_pipe(void) {
  static char bytes[PIPE_BYTES];
  int copy[2];
  if (pipe(copy)) return 1;
  fcntl(STDIN_FILENO, F_SETPIPE_SZ, PIPE_BYTES);
  fcntl(copy[1], F_SETPIPE_SZ, PIPE_BYTES);
  int waiting;
  if (poll(&(struct pollfd){STDIN_FILENO, 0, 0}, 1, WRITER_MS) != 1 || ioctl(STDIN_FILENO, FIONREAD, &waiting)) return 1;
  if (waiting == 0) return 0;
  if (tee(STDIN_FILENO, copy[1], PIPE_BYTES, SPLICE_F_NONBLOCK) != waiting) return 1;
  return read(copy[0], bytes, PIPE_BYTES) != waiting || fwrite(bytes, (size_t)waiting, 1, stdout) != 1;
}
