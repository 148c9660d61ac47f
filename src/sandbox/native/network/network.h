// The supervisor's part of the network gate: it holds `connect` and `listen`, and joins a program's socket to the egress
// proxy, which decides everything. src/network/proxy/supervisor-link.ts is the other end.
#pragma once
#include "../supervisor.h"
#include <netinet/in.h>
#include <sys/epoll.h>

// IPv4 addresses are kept in their IPv4-mapped form. The port is in host byte order.
struct endpoint {
  struct in6_addr address;
  uint16_t port;
};

union socket_address {
  struct sockaddr any;
  struct sockaddr_in v4;
  struct sockaddr_in6 v6;
  struct sockaddr_storage storage;
};

// A thread that waits in a call, and a copy of the socket that it named.
struct socket_call {
  uint64_t notification;
  pid_t tid, pid;
  int socket; // -1 once the call is answered.
};

enum message_kind {
  // To the proxy. The first three follow a descriptor, unless `value` is an errno.
  RESOLVER = 1,
  ACCEPTED,
  INBOUND,
  CONNECT,
  LISTEN,
  GONE,
  SWEPT,
  // From the proxy.
  ANSWER,
  SLOW,
  OPEN_INBOUND,
  SWEEP,
};
enum message_flag { IS_BLOCKING = 1, HAS_LISTENER = 2, IS_V6_ONLY = 4, IS_CHOSEN_PORT = 8 };

struct message {
  uint8_t kind, flags;
  uint16_t port;
  uint32_t id;
  int32_t value; // A pid or an errno.
  struct in6_addr address;
};

// endpoints.c
struct endpoint ipv4_endpoint(uint32_t address, uint16_t port);
bool endpoint_of(const union socket_address *address, socklen_t length, struct endpoint *endpoint);
socklen_t address_of(struct endpoint endpoint, int family, union socket_address *address);
int family_of(struct endpoint endpoint);
bool local_endpoint(int socket, struct endpoint *endpoint);
bool is_same_endpoint(struct endpoint one, struct endpoint other);
bool is_stub_address(struct endpoint endpoint);
bool to_loopback(struct endpoint *endpoint);
int socket_option(int socket, int level, int name);
int bound_socket(int type, struct endpoint *endpoint);
int open_connection(struct endpoint to);

// namespace.c
struct network {
  bool is_gated;      // Every TCP connection is judged. Otherwise only those to the plan's ports are diverted.
  bool has_namespace; // Nothing that a program does by itself can leave.
  bool may_continue;  // False under Landlock: a call that went ahead could have had its address swapped.
  int events, resolver, listener;
  struct endpoint resolver_at;
};
extern struct network network;
void watch(int fd, uint32_t events);
int open_listener(int backlog, struct endpoint *at);
bool is_in_namespace(int socket);
ino_t listener_inside(struct endpoint endpoint);
ino_t listener_on_host(struct endpoint endpoint);

// calls.c
uint32_t next_id(void);
bool take_socket(const struct seccomp_notif *call, struct socket_call *taken);
void finish_call(struct socket_call *call, int error);
void continue_call(const struct seccomp_notif *call);

// proxy-link.c
bool need_proxy(void);
void send_message(enum message_kind kind, uint32_t id, int value, int flags, const struct endpoint *endpoint);
void send_socket(enum message_kind kind, uint32_t id, int socket);
bool link_on_event(int fd);
void check_link(void);

// connects.c
bool is_diverted_port(uint16_t port);
void on_connect(const struct seccomp_notif *call);
bool connects_on_message(const struct message *message);
void connects_on_event(int fd);
void connects_on_link(bool is_up);
int check_connects(void);

// listeners.c
void on_bind(const struct seccomp_notif *call);
void on_listen(const struct seccomp_notif *call);
bool is_own_listener(ino_t inode);
void listeners_on_message(const struct message *message);
void listeners_on_link(bool is_up);
int check_listeners(void);
