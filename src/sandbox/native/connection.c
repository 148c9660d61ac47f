// The socket to the daemon. The plan and each report are a 32-bit length and that many bytes.
#include "supervisor.h"
#include <sys/un.h>

// Well above the argument limits of two execs: bubblewrap's and the program's.
#define MAX_PLAN_BYTES (32 * 1024 * 1024)

static int daemon_socket = -1;
static struct sockaddr_un address = {.sun_family = AF_UNIX};
static pid_t root;

int daemon_fd(void) { return daemon_socket; }

static void disconnect(void) {
  close(daemon_socket);
  daemon_socket = -1;
}

bool daemon_read(void *bytes, size_t length) {
  if (daemon_socket < 0) return false;
  if (recv(daemon_socket, bytes, length, MSG_WAITALL) == (ssize_t)length) return true;
  disconnect();
  return false;
}

static bool connect_socket(void) {
  daemon_socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  return !connect(daemon_socket, (struct sockaddr *)&address, sizeof address);
}

// Tries to connect to a new daemon, which sends no plan.
bool daemon_reconnect(void) {
  if (!connect_socket()) disconnect();
  else if (root) daemon_report("root", root);
  return daemon_socket >= 0;
}

void daemon_report_root(pid_t pid) { daemon_report("root", root = pid); }

void daemon_connect(const char *path) {
  snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
  if (!connect_socket()) fail("reach the daemon");
  uint32_t length;
  if (!daemon_read(&length, sizeof length)) fail("read the plan");
  plan.length = length;
  // The error to print if the plan is invalid and no call has failed.
  errno = EBADMSG;
  if (length > MAX_PLAN_BYTES || !(plan.bytes = malloc(length)) || !daemon_read(plan.bytes, length) || !plan_is_valid()) {
    fail("read the plan");
  }
}

void daemon_send(const struct buffer *message) {
  uint32_t length = (uint32_t)message->length;
  struct iovec parts[] = {{&length, sizeof length}, {message->bytes, length}};
  struct msghdr header = {.msg_iov = parts, .msg_iovlen = 2};
  if (daemon_socket >= 0 && sendmsg(daemon_socket, &header, MSG_NOSIGNAL) != (ssize_t)(sizeof length + length)) {
    disconnect();
  }
}

void daemon_report(const char *kind, long number) {
  struct buffer message = {0};
  add_field(&message, kind);
  add_number(&message, number);
  daemon_send(&message);
  free(message.bytes);
}
