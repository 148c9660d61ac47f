// Selects the mode. The modes that take only a few lines are here too.
#include "supervisor.h"

#include <arpa/inet.h>
#include <sys/un.h>

#define PEER_FD 3
// The default of fs.pipe-max-size.
#define PIPE_BYTES (1024 * 1024)
#define WRITER_MS 3000

_Noreturn void fail(const char *what) {
  fprintf(stderr, "ptygate: could not %s: %s\n", what, strerror(errno));
  _exit(EXIT_SETUP);
}

// Copies the pipe on stdin to stdout without consuming it, so that the daemon can see what a held program will read.
// Fails unless the writer closes its end, since only then is the content complete.
static int copy_pipe(void) {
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

// Node has no API for SO_PEERCRED.
static int print_peer(void) {
  struct ucred peer;
  if (getsockopt(PEER_FD, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer})) fail("identify the caller");
  return printf("%d %u\n", peer.pid, peer.uid) < 0;
}

// Lets a script in a sandbox call a broker, since a shell has no Unix sockets. It sends its arguments and stdin, and
// ends as the reply says. ../../credentials/gpg/git-request.ts has both formats.
static int call_broker(const char *path, int count, char **args) {
  struct buffer request = {0};
  add_number(&request, count);
  for (int i = 0; i < count; i++) add_field(&request, args[i]);
  if (!add_until_eof(&request, STDIN_FILENO)) fail("read the input");
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
  int fd = socket(AF_UNIX, SOCK_STREAM, 0);
  if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address)) fail("reach the broker");
  uint32_t length = htonl((uint32_t)request.length), stdout_length;
  uint8_t code;
  FILE *reply = fdopen(fd, "r");
  errno = ECONNRESET;
  if (!reply || send(fd, &length, 4, MSG_NOSIGNAL) != 4 ||
      send(fd, request.bytes, request.length, MSG_NOSIGNAL) != (ssize_t)request.length ||
      !fread(&length, 4, 1, reply) || !fread(&code, 1, 1, reply) || !fread(&stdout_length, 4, 1, reply))
    fail("call the broker");
  for (uint32_t at = 0; at + 5 < ntohl(length); at++) {
    int byte = getc(reply);
    if (byte == EOF) fail("call the broker");
    putc(byte, at < ntohl(stdout_length) ? stdout : stderr);
  }
  return code;
}

int main(int argc, char **argv) {
  const char *mode = argc > 1 ? argv[1] : "";
  if (argc == 3 && !strcmp(mode, "supervise")) supervise(argv[2]);
  if (!strcmp(mode, "enter")) enter_from_wrapper();
  if (argc > 2 && !strcmp(mode, "mount")) return mount_in_running_sandbox(argv[2], argv + 3);
  if (!strcmp(mode, "complete-writes")) return complete_paused_writes(argv + 2);
  if (!strcmp(mode, "copy-pipe")) return copy_pipe();
  if (argc > 2 && !strcmp(mode, "call")) return call_broker(argv[2], argc - 3, argv + 3);
  if (!strcmp(mode, "peer")) return print_peer();
  if (!strcmp(mode, "landlock-abi")) return printf("%d\n", landlock_abi()) < 0;
  fputs("This program is started by ptygate.\n", stderr);
  return 2;
}
