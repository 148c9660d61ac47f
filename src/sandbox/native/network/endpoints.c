// Socket addresses of either family, in one form.
#include "network.h"

// 198.18.0.0/15, from which the stub resolver gives out addresses. The first is the namespace's own.
#define STUB_NETWORK 0xc6120000
#define STUB_MASK 0xfffe0000
// RFC 2133's sockaddr_in6, which has no scope id. The kernel still accepts it.
#define SHORTEST_V6 24

static bool is_ipv4(struct endpoint endpoint) { return IN6_IS_ADDR_V4MAPPED(&endpoint.address); }

static uint32_t ipv4_of(struct endpoint endpoint) { return ntohl(endpoint.address.s6_addr32[3]); }

struct endpoint ipv4_endpoint(uint32_t address, uint16_t port) {
  return (struct endpoint){{.s6_addr32 = {0, 0, htonl(0xffff), htonl(address)}}, port};
}

bool endpoint_of(const union socket_address *address, socklen_t length, struct endpoint *endpoint) {
  if (address->any.sa_family == AF_INET && length >= sizeof address->v4) {
    *endpoint = ipv4_endpoint(ntohl(address->v4.sin_addr.s_addr), ntohs(address->v4.sin_port));
  } else if (address->any.sa_family == AF_INET6 && length >= SHORTEST_V6) {
    *endpoint = (struct endpoint){address->v6.sin6_addr, ntohs(address->v6.sin6_port)};
  } else return false;
  return true;
}

socklen_t address_of(struct endpoint endpoint, int family, union socket_address *address) {
  if (family == AF_INET) {
    address->v4 = (struct sockaddr_in){AF_INET, htons(endpoint.port), {endpoint.address.s6_addr32[3]}, {0}};
    return sizeof address->v4;
  }
  address->v6 = (struct sockaddr_in6){AF_INET6, htons(endpoint.port), 0, endpoint.address, 0};
  return sizeof address->v6;
}

int family_of(struct endpoint endpoint) { return is_ipv4(endpoint) ? AF_INET : AF_INET6; }

bool local_endpoint(int socket, struct endpoint *endpoint) {
  union socket_address address;
  socklen_t length = sizeof address;
  return !getsockname(socket, &address.any, &length) && endpoint_of(&address, length, endpoint);
}

bool is_same_endpoint(struct endpoint one, struct endpoint other) {
  return one.port == other.port && IN6_ARE_ADDR_EQUAL(&one.address, &other.address);
}

bool is_stub_address(struct endpoint endpoint) { return is_ipv4(endpoint) && (ipv4_of(endpoint) & STUB_MASK) == STUB_NETWORK; }

// Whether the address means "this machine". If so, it becomes the loopback address that a connection would reach.
bool to_loopback(struct endpoint *endpoint) {
  if (IN6_IS_ADDR_UNSPECIFIED(&endpoint->address)) endpoint->address = in6addr_loopback;
  if (!is_ipv4(*endpoint)) return IN6_IS_ADDR_LOOPBACK(&endpoint->address);
  uint32_t address = ipv4_of(*endpoint);
  if (address == INADDR_ANY || (network.has_namespace && address == STUB_NETWORK + 1)) {
    *endpoint = ipv4_endpoint(INADDR_LOOPBACK, endpoint->port);
  }
  return ipv4_of(*endpoint) >> 24 == IN_LOOPBACKNET;
}

// -1 if the socket has no such option.
int socket_option(int socket, int level, int name) {
  int value = 0;
  return getsockopt(socket, level, name, &value, &(socklen_t){sizeof value}) ? -1 : value;
}

// Fills in the port that the kernel chose. Returns -1 on failure.
int bound_socket(int type, struct endpoint *endpoint) {
  union socket_address address;
  int fd = socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd < 0 || (!bind(fd, &address.any, address_of(*endpoint, AF_INET, &address)) && local_endpoint(fd, endpoint))) return fd;
  close(fd);
  return -1;
}

// To a loopback address, where the outcome is known at once and a second call returns it. Returns -1 on failure.
int open_connection(struct endpoint to) {
  union socket_address address;
  socklen_t length = address_of(to, family_of(to), &address);
  int fd = socket(family_of(to), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd < 0 || !connect(fd, &address.any, length)) return fd;
  if (errno == EINPROGRESS && (!connect(fd, &address.any, length) || errno == EALREADY)) return fd;
  close(fd);
  return -1;
}
