// The supervisor joins the sandbox's network namespace, so that the sockets it makes are inside. No socket of the host's
// is ever handed in: a program could reconnect it.
#include "network.h"
#include <arpa/inet.h>
#include <linux/capability.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/nsfs.h>
#include <linux/sock_diag.h>
#include <net/if.h>
#include <netinet/tcp.h>

// Linux 5.14.
#define NETNS_COOKIE 71
// In every namespace. A look-up without it misses a listener that is bound to that device.
#define LOOPBACK_INDEX 1
// These are also in src/network/stub-addresses.ts.
#define RESOLVER_ADDRESS 0x7f000035
#define OWN_ADDRESS 0xc6120001
#define OWN_MASK 0xfffe0000

struct network network = {.events = -1, .resolver = -1, .listener = -1};

// A netlink socket stays in the namespace in which it was made.
static int host_diag = -1, inside_diag = -1;
static uint64_t namespace_cookie;

// Reports `fd` once, or with EPOLLIN alone whenever it is readable.
void watch(int fd, uint32_t events) {
  struct epoll_event event = {events, {.fd = fd}};
  if (epoll_ctl(network.events, EPOLL_CTL_MOD, fd, &event)) epoll_ctl(network.events, EPOLL_CTL_ADD, fd, &event);
}

// The inode of the listener that a connection would reach, or 0. This is one hash lookup, not a dump.
static ino_t find_listener(int diag, struct endpoint endpoint) {
  int family = family_of(endpoint), skipped = family == AF_INET ? 12 : 0;
  struct {
    struct nlmsghdr header;
    struct inet_diag_req_v2 body;
  } request = {{sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0},
               {.sdiag_family = (uint8_t)family,
                .sdiag_protocol = IPPROTO_TCP,
                .idiag_states = 1 << TCP_LISTEN,
                .id = {.idiag_sport = htons(endpoint.port),
                       .idiag_if = LOOPBACK_INDEX,
                       .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
  memcpy(request.body.id.idiag_src, endpoint.address.s6_addr + skipped, sizeof endpoint.address - (size_t)skipped);
  struct {
    struct nlmsghdr header;
    struct inet_diag_msg body;
  } reply;
  bool is_found = send(diag, &request, sizeof request, 0) > 0 && recv(diag, &reply, sizeof reply, MSG_DONTWAIT) == sizeof reply &&
                  reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY && reply.body.idiag_state == TCP_LISTEN;
  return is_found ? reply.body.idiag_inode : 0;
}

ino_t listener_inside(struct endpoint endpoint) { return find_listener(inside_diag, endpoint); }

ino_t listener_on_host(struct endpoint endpoint) { return find_listener(host_diag, endpoint); }

static uint64_t cookie_of(int socket) {
  uint64_t cookie = 0;
  getsockopt(socket, SOL_SOCKET, NETNS_COOKIE, &cookie, &(socklen_t){sizeof cookie});
  return cookie;
}

// False for a socket in a namespace that a program has made for itself, which leads nowhere.
bool is_in_namespace(int socket) { return cookie_of(socket) == namespace_cookie; }

// Where programs' sockets are connected to. In the host's namespace it must not be reachable from other machines.
int open_listener(int backlog, struct endpoint *at) {
  *at = ipv4_endpoint(network.has_namespace ? INADDR_ANY : INADDR_LOOPBACK, 0);
  int fd = bound_socket(SOCK_STREAM, at);
  to_loopback(at);
  if (fd < 0 || !listen(fd, backlog)) return fd;
  close(fd);
  return -1;
}

// Without an address beyond loopback, getaddrinfo with AI_ADDRCONFIG finds no IPv4 address.
static void add_address(int socket) {
  struct ifreq request = {.ifr_name = "lo:stub"};
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(OWN_ADDRESS)}};
  memcpy(&request.ifr_addr, &address, sizeof address);
  if (ioctl(socket, SIOCSIFADDR, &request)) fail("give the sandbox an address");
  address.sin_addr.s_addr = htonl(OWN_MASK);
  memcpy(&request.ifr_netmask, &address, sizeof address);
  if (ioctl(socket, SIOCSIFNETMASK, &request)) fail("give the sandbox an address");
}

static int open_diag(void) { return socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG); }

static void join_namespace(pid_t pid) {
  char path[32];
  snprintf(path, sizeof path, "/proc/%d/ns/net", pid);
  int namespace = open(path, O_RDONLY | O_CLOEXEC), owner = ioctl(namespace, NS_GET_USERNS);
  // A change of credentials may reset the dumpable flag.
  if (owner < 0 || setns(owner, CLONE_NEWUSER) || setns(namespace, CLONE_NEWNET) || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)) {
    fail("enter the sandbox's network namespace");
  }
  close(namespace);
  close(owner);
  inside_diag = open_diag();
}

// Root's supervisor makes calls for programs that have no capabilities. With these, it would let one send to a netlink
// group as root, as to udev's.
static void drop_network_capabilities(void) {
  struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
  struct __user_cap_data_struct sets[2];
  if (syscall(SYS_capget, &header, sets)) fail("read capabilities");
  sets[0].effective &= ~(1u << CAP_NET_BIND_SERVICE | 1u << CAP_NET_BROADCAST | 1u << CAP_NET_ADMIN | 1u << CAP_NET_RAW);
  if (syscall(SYS_capset, &header, sets)) fail("drop capabilities");
}

// c-ares takes an answer only from the address that it asked, though from any port. Only loopback's are the stub's to use.
static uint32_t loopback_of_nameserver(void) {
  FILE *file = fopen("/etc/resolv.conf", "re");
  char line[256], text[INET_ADDRSTRLEN] = "";
  while (file && fgets(line, sizeof line, file) && sscanf(line, "nameserver %15s", text) != 1) continue;
  if (file) fclose(file);
  uint32_t address = ntohl(inet_addr(text));
  return address >> 24 == IN_LOOPBACKNET ? address : INADDR_LOOPBACK;
}

bool is_network_supervised(void) { return plan_item(TAG_NETWORK) || plan_item(TAG_DIVERT) || plan_item(TAG_NO_UNIX_SOCKETS); }

// `pid` is about to run the plan's program, in a sandbox that is complete.
void network_start(pid_t pid) {
  if (!is_network_supervised()) return;
  network.is_gated = plan_item(TAG_NETWORK);
  network.may_continue = !plan_item(TAG_NO_UNIX_SOCKETS);
  network.has_namespace = network.is_gated && network.may_continue;
  if (!network.may_continue) drop_network_capabilities();
  host_diag = inside_diag = open_diag();
  if (network.has_namespace) join_namespace(pid);
  network.events = epoll_create1(EPOLL_CLOEXEC);
  struct endpoint at;
  network.listener = open_listener(SOMAXCONN, &at);
  if (network.events < 0 || network.listener < 0) fail("listen for the sandbox's connections");
  watch(network.listener, EPOLLIN);
  namespace_cookie = cookie_of(network.listener);
  if (!network.is_gated) return;
  // The error to print if the kernel has no sock_diag for TCP.
  errno = ENOSYS;
  if (!listener_inside(at)) fail("look up listening sockets");
  network.resolver_at = network.has_namespace ? ipv4_endpoint(RESOLVER_ADDRESS, 53) : ipv4_endpoint(loopback_of_nameserver(), 0);
  network.resolver = bound_socket(SOCK_DGRAM, &network.resolver_at);
  if (network.resolver < 0) fail("listen for the sandbox's DNS queries");
  if (network.has_namespace) add_address(network.resolver);
  watch(network.resolver, EPOLLIN | EPOLLONESHOT);
}
