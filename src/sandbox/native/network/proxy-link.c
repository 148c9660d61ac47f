// The link to the egress proxy, which the daemon starts at first need. It is two sockets, since Node drops the
// descriptors that arrive on a socket which it reads.
#include "network.h"
#include <sys/un.h>

// In the supervisor's working directory.
#define PROXY_SOCKET "network.sock"
// A proxy that takes no message for this long is given up.
#define SEND_TIMEOUT_S 5
#define MESSAGES_AT_ONCE 64
#define DNS_HEADER_BYTES 12

static enum { DOWN, REQUESTED, UP, BROKEN } state;
static int descriptors = -1, messages = -1;

// Whether the link is up or on its way. What is sent before it is up is dropped, and sent again from `*_on_link`.
bool need_proxy(void) {
  if (state == DOWN && daemon_fd() >= 0) {
    state = REQUESTED;
    daemon_report("network", 0);
  }
  return state != DOWN;
}

void send_message(enum message_kind kind, uint32_t id, int value, int flags, const struct endpoint *endpoint) {
  struct message message = {(uint8_t)kind, (uint8_t)flags, endpoint ? endpoint->port : 0, id, value, in6addr_any};
  if (endpoint) message.address = endpoint->address;
  if (state == UP && send(messages, &message, sizeof message, MSG_NOSIGNAL) != sizeof message) state = BROKEN;
}

// With a negative `socket`, it sends errno instead.
void send_socket(enum message_kind kind, uint32_t id, int socket) {
  if (state == UP) send_message(kind, id, socket < 0 || pass_descriptor(descriptors, socket) < 0 ? errno : 0, 0, NULL);
}

static int connect_to_proxy(void) {
  struct sockaddr_un address = {AF_UNIX, PROXY_SOCKET};
  int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){SEND_TIMEOUT_S, 0}, sizeof(struct timeval));
  if (!connect(fd, (struct sockaddr *)&address, sizeof address)) return fd;
  close(fd);
  return -1;
}

// Without a proxy, a look-up fails at once instead of timing out.
static void refuse_query(void) {
  uint8_t packet[512];
  union socket_address from;
  socklen_t from_length = sizeof from;
  ssize_t length = recvfrom(network.resolver, packet, sizeof packet, MSG_DONTWAIT, &from.any, &from_length);
  // Nor is a response answered, which could start a loop.
  if (length < DNS_HEADER_BYTES || packet[2] & 0x80) return;
  // The response bit, and SERVFAIL.
  packet[2] |= 0x80;
  packet[3] = 2;
  sendto(network.resolver, packet, (size_t)length, MSG_DONTWAIT, &from.any, from_length);
}

static void drop_link(void) {
  close(descriptors);
  close(messages);
  descriptors = messages = -1;
  if (state == REQUESTED && network.is_gated) refuse_query();
  state = DOWN;
  connects_on_link(false);
  listeners_on_link(false);
  if (network.is_gated) watch(network.resolver, EPOLLIN | EPOLLONESHOT);
}

void network_on_proxy_ready(bool is_ready) {
  if (state != REQUESTED) return;
  if (!is_ready || (descriptors = connect_to_proxy()) < 0 || (messages = connect_to_proxy()) < 0) return drop_link();
  state = UP;
  watch(messages, EPOLLIN);
  if (network.is_gated) send_socket(RESOLVER, 0, network.resolver);
  listeners_on_link(true);
  connects_on_link(true);
}

// The proxy writes whole messages, so none arrives in part.
static void read_messages(void) {
  struct message all[MESSAGES_AT_ONCE];
  ssize_t length = recv(messages, all, sizeof all, MSG_DONTWAIT);
  if (length < 0 && errno == EAGAIN) return;
  if (length <= 0 || (size_t)length % sizeof *all) return drop_link();
  for (size_t at = 0; at < (size_t)length / sizeof *all; at++) {
    if (!connects_on_message(&all[at])) listeners_on_message(&all[at]);
  }
}

// Returns whether `fd` is one of its own.
bool link_on_event(int fd) {
  if (fd == messages) read_messages();
  else if (fd != network.resolver) return false;
  else if (!need_proxy()) {
    refuse_query();
    watch(network.resolver, EPOLLIN | EPOLLONESHOT);
  }
  return true;
}

// Without the daemon, nothing new connects.
void check_link(void) {
  if (state == BROKEN || (state != DOWN && daemon_fd() < 0)) drop_link();
}
