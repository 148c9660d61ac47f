// The socket to the daemon. The plan and each report are a 32-bit length and that many bytes.
#include "supervisor.h"
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/un.h>

// Well above what two execs can take, that of bubblewrap and that of the program.
#define MAX_PLAN_BYTES (32 * 1024 * 1024)

static int daemon_socket = -1;
static struct sockaddr_un address = {.sun_family = AF_UNIX};
static pid_t root;

int link_fd(void) { return daemon_socket; }

static void lose_link(void) {
  close(daemon_socket);
  daemon_socket = -1;
}

bool link_read(void *bytes, size_t length) {
  if (daemon_socket < 0) return false;
  if (recv(daemon_socket, bytes, length, MSG_WAITALL) == (ssize_t)length) return true;
  lose_link();
  return false;
}

static bool connect_link(void) {
  daemon_socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  return !connect(daemon_socket, (struct sockaddr *)&address, sizeof address);
}

// Looks for a new daemon, which sends no plan.
bool link_retry(void) {
  if (!connect_link()) lose_link();
  else if (root) link_tell("root", root);
  return daemon_socket >= 0;
}

void link_tell_root(pid_t pid) { link_tell("root", root = pid); }

void link_open(const char *path) {
  snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
  if (!connect_link()) fail("reach the daemon");
  uint32_t length;
  if (!link_read(&length, sizeof length)) fail("read the plan");
  plan.length = length;
  // The cause that is given where no call has failed.
  errno = EBADMSG;
  if (length > MAX_PLAN_BYTES || !(plan.bytes = malloc(length)) || !link_read(plan.bytes, length) || !plan_is_sound()) {
    fail("read the plan");
  }
}

void link_send(const struct buffer *message) {
  uint32_t length = (uint32_t)message->length;
  struct iovec parts[] = {{&length, sizeof length}, {message->bytes, length}};
  struct msghdr header = {.msg_iov = parts, .msg_iovlen = 2};
  if (daemon_socket >= 0 && sendmsg(daemon_socket, &header, MSG_NOSIGNAL) != (ssize_t)(sizeof length + length)) {
    lose_link();
  }
}

void link_tell(const char *kind, long number) {
  struct buffer message = {0};
  add_field(&message, kind);
  add_number(&message, number);
  link_send(&message);
  free(message.bytes);
}
