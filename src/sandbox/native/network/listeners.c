// A program's `listen`. It waits in the call while the proxy opens the same port on the host's loopback, so that a port
// which is taken there is taken inside too.
#include "network.h"

#define MAX_LISTENERS 256
// The kernel reports no close of another process's socket, so listeners are polled.
#define SWEEP_MS 100
#define RELINK_MS 1000

struct listener {
  uint32_t id;
  struct socket_call call;
  int backlog, flags;
  ino_t inode;
  struct endpoint at;
};

static struct listener listeners[MAX_LISTENERS];
static int count;
static int64_t relink_at_ms;
// The ports that a program has named in `bind`. For one that the kernel chose, it does not expect EADDRINUSE.
static uint8_t chosen_ports[65536 / 8];

void on_bind(const struct seccomp_notif *call) {
  union socket_address address = {0};
  struct endpoint at;
  // The family and the port are in the same place for IPv4 and IPv6.
  if (peek((pid_t)call->pid, call->data.args[1], &address, sizeof address.v4) && endpoint_of(&address, sizeof address, &at)) {
    chosen_ports[at.port / 8] |= (uint8_t)(1 << at.port % 8);
  }
  respond(call->id, 0);
}

bool is_own_listener(ino_t inode) {
  int at = 0;
  while (at < count && listeners[at].inode != inode) at++;
  return at < count;
}

static void sweep(void) {
  for (int at = count - 1; at >= 0; at--) {
    struct endpoint endpoint = listeners[at].at;
    to_loopback(&endpoint);
    ino_t inode = listeners[at].call.socket >= 0 ? listeners[at].inode : listener_inside(endpoint);
    // With SO_REUSEPORT, the kernel may name another of the sandbox's listeners.
    if (inode && is_own_listener(inode)) continue;
    send_message(GONE, listeners[at].id, 0, 0, NULL);
    listeners[at] = listeners[--count];
  }
}

static void finish_listen(struct socket_call *call, int backlog, int error) {
  if (call->socket >= 0) finish_call(call, error ? error : listen(call->socket, backlog) ? errno : 0);
}

static void report(const struct listener *listener) {
  send_message(LISTEN, listener->id, listener->call.pid, listener->flags, &listener->at);
}

// A socket that was never bound would get its port only as it starts to listen.
static bool find_port(struct listener *listener) {
  union socket_address address;
  int socket = listener->call.socket;
  if (!local_endpoint(socket, &listener->at)) return false;
  if (listener->at.port) return true;
  socklen_t length = address_of(listener->at, socket_option(socket, SOL_SOCKET, SO_DOMAIN), &address);
  return !bind(socket, &address.any, length) && local_endpoint(socket, &listener->at);
}

// Under Landlock a program shares the host's ports, so a server that it announces may really be someone else's.
static bool is_foreign(struct endpoint endpoint) {
  to_loopback(&endpoint);
  ino_t inode = network.has_namespace ? 0 : listener_inside(endpoint);
  return inode && !is_own_listener(inode);
}

void on_listen(const struct seccomp_notif *call) {
  struct listener listener = {.id = next_id(), .backlog = (int)call->data.args[1]};
  struct stat status;
  if (!take_socket(call, &listener.call)) return respond(call->id, network.may_continue ? 0 : errno);
  int socket = listener.call.socket;
  if (socket_option(socket, SOL_SOCKET, SO_DOMAIN) == AF_UNIX) {
    // The kernel tells a Unix socket's clients who called `listen`, so the program must do that itself.
    close(socket);
    return respond(call->id, network.may_continue ? 0 : EACCES);
  }
  sweep();
  bool is_new = is_in_namespace(socket) && !fstat(socket, &status) && !is_own_listener(status.st_ino) && find_port(&listener) &&
                (network.is_gated || is_diverted_port(listener.at.port));
  if (!is_new) return finish_listen(&listener.call, listener.backlog, 0);
  // The proxy would take an unreported server on the host's loopback for the user's, and might send it a token.
  if (count == MAX_LISTENERS) return finish_listen(&listener.call, listener.backlog, network.has_namespace ? 0 : EMFILE);
  if (is_foreign(listener.at)) return finish_call(&listener.call, EADDRINUSE);
  uint16_t port = listener.at.port;
  listener.inode = status.st_ino;
  listener.flags = (socket_option(socket, IPPROTO_IPV6, IPV6_V6ONLY) == 1 ? IS_V6_ONLY : 0) |
                   (chosen_ports[port / 8] >> port % 8 & 1 ? IS_CHOSEN_PORT : 0);
  listeners[count++] = listener;
  if (need_proxy()) report(&listener);
  else listeners_on_link(false);
}

static void open_inbound(const struct message *message) {
  struct endpoint to = {message->address, message->port};
  if (is_foreign(to)) return send_message(INBOUND, message->id, ECONNREFUSED, 0, NULL);
  int fd = open_connection(to);
  send_socket(INBOUND, message->id, fd);
  if (fd >= 0) close(fd);
}

void listeners_on_message(const struct message *message) {
  if (message->kind == OPEN_INBOUND) return open_inbound(message);
  for (int at = 0; at < count && message->kind == ANSWER; at++) {
    if (listeners[at].id == message->id) finish_listen(&listeners[at].call, listeners[at].backlog, message->value);
  }
  if (message->kind != SWEEP) return;
  sweep();
  send_message(SWEPT, message->id, 0, 0, NULL);
}

// Without a proxy a server still works inside, and is published by the next one.
void listeners_on_link(bool is_up) {
  relink_at_ms = now_ms() + RELINK_MS;
  for (int at = 0; at < count; at++) {
    if (is_up) report(&listeners[at]);
    else finish_listen(&listeners[at].call, listeners[at].backlog, 0);
  }
}

int check_listeners(void) {
  static int64_t next_sweep_ms;
  if (count == 0) return -1;
  int64_t now = now_ms();
  if (now < next_sweep_ms) return (int)(next_sweep_ms - now);
  next_sweep_ms = now + SWEEP_MS;
  sweep();
  if (count > 0 && now >= relink_at_ms) need_proxy();
  return SWEEP_MS;
}
