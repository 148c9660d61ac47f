// A program's `connect`. It waits in the call while the proxy has it judged and dials, so that a failure is the call's
// own. Its socket is then connected to a listener of the supervisor's, and the accepted end goes to the proxy.
#include "network.h"
#include <netinet/tcp.h>
#include <sys/un.h>

// Each takes a descriptor, of which a process has 1,024 by default.
#define MAX_ATTEMPTS 512
#define CHECK_MS 25
// A slow connection completes with its next SYN, and those are at most this far apart while a dial lasts.
#define ACCEPT_TIMEOUT_MS 35000
// Under Landlock, the only Unix sockets in reach are the brokers'. Both names are also in ../../supervisor/broker-folder.ts.
#define BROKER_PATH "/run/ptygate-broker/"
#define BROKER_FOLDER "broker/"

struct attempt {
  struct attempt *next;
  uint32_t id;
  struct socket_call call;
  bool is_blocking, is_unanswered;
  struct endpoint to, from;
  int64_t accept_until_ms; // Set while its connection is expected at a listener.
  int slow_listener;
  union socket_address target; // What its socket is being connected to.
  socklen_t target_length;
};

static struct attempt *attempts;
static int attempt_count;

static void remove_if_done(struct attempt *attempt) {
  if (attempt->call.socket >= 0 || attempt->is_unanswered || attempt->accept_until_ms) return;
  struct attempt **slot = &attempts;
  while (*slot != attempt) slot = &(*slot)->next;
  *slot = attempt->next;
  if (attempt->slow_listener >= 0) close(attempt->slow_listener);
  attempt_count--;
  free(attempt);
}

static void abandon(struct attempt *attempt, int error) {
  if (attempt->is_unanswered || attempt->accept_until_ms) send_message(GONE, attempt->id, 0, 0, NULL);
  attempt->is_unanswered = false;
  attempt->accept_until_ms = 0;
  finish_call(&attempt->call, error);
  remove_if_done(attempt);
}

// Never blocks the supervisor. Returns 0 or an errno.
static int connect_to_target(const struct attempt *attempt) {
  int socket = attempt->call.socket;
  if (attempt->is_blocking) ioctl(socket, FIONBIO, &(int){1});
  int error = connect(socket, &attempt->target.any, attempt->target_length) ? errno : 0;
  if (attempt->is_blocking) ioctl(socket, FIONBIO, &(int){0});
  return error;
}

static bool is_pending(int error) { return error == EINPROGRESS || error == EALREADY; }

// Answers the call with `error`, or for a blocking socket with the outcome of its handshake.
static void settle(struct attempt *attempt, int error) {
  if (attempt->is_blocking && is_pending(error)) error = connect_to_target(attempt);
  if (attempt->is_blocking && is_pending(error)) watch(attempt->call.socket, EPOLLOUT | EPOLLONESHOT);
  else finish_call(&attempt->call, error);
}

// The supervisor's own sockets are IPv4, which an IPv6 socket reaches by a mapped address.
static void aim_at(struct attempt *attempt, struct endpoint endpoint) {
  int family = attempt->target.any.sa_family;
  if (family == AF_INET6) setsockopt(attempt->call.socket, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
  attempt->target_length = address_of(endpoint, family, &attempt->target);
}

static void accept_all(int listener) {
  union socket_address peer;
  socklen_t length = sizeof peer;
  for (int socket; (socket = accept4(listener, &peer.any, &length, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0; close(socket)) {
    struct endpoint from;
    struct attempt *attempt = endpoint_of(&peer, length, &from) ? attempts : NULL;
    while (attempt && !(attempt->accept_until_ms && is_same_endpoint(attempt->from, from))) attempt = attempt->next;
    if (!attempt) continue;
    send_socket(ACCEPTED, attempt->id, socket);
    attempt->accept_until_ms = 0;
    bool is_last = listener == attempt->slow_listener;
    remove_if_done(attempt);
    if (is_last) return (void)close(socket);
  }
}

// A stub address stays the peer's, as FTP needs. Returns false if the socket cannot reach the listener.
static bool divert(struct attempt *attempt, int listener) {
  struct endpoint at;
  if (!local_endpoint(listener, &at) || !to_loopback(&at)) return false;
  if (network.has_namespace && is_stub_address(attempt->to)) at.address = attempt->to.address;
  aim_at(attempt, at);
  int error = connect_to_target(attempt);
  if ((error && error != EINPROGRESS) || !local_endpoint(attempt->call.socket, &attempt->from)) return false;
  settle(attempt, error);
  return true;
}

// A non-blocking call must not wait for a slow host. It gets a listener with a full queue, which drops its SYNs until the
// dial has ended.
static void on_slow(struct attempt *attempt) {
  struct endpoint at;
  if (attempt->is_blocking || attempt->call.socket < 0 || (attempt->slow_listener = open_listener(0, &at)) < 0) return;
  int filler = open_connection(at);
  if (filler >= 0) close(filler);
  if (filler < 0 || !divert(attempt, attempt->slow_listener)) abandon(attempt, ENETUNREACH);
}

static void on_answer(struct attempt *attempt, int error) {
  attempt->is_unanswered = false;
  if (error) return abandon(attempt, error);
  attempt->accept_until_ms = now_ms() + ACCEPT_TIMEOUT_MS;
  if (attempt->call.socket < 0) {
    listen(attempt->slow_listener, SOMAXCONN);
    watch(attempt->slow_listener, EPOLLIN);
  } else if (divert(attempt, network.listener)) accept_all(network.listener);
  else abandon(attempt, ENETUNREACH);
}

// Returns whether the message was for an attempt.
bool connects_on_message(const struct message *message) {
  struct attempt *attempt = message->kind == ANSWER || message->kind == SLOW ? attempts : NULL;
  while (attempt && !(attempt->is_unanswered && attempt->id == message->id)) attempt = attempt->next;
  if (!attempt) return false;
  if (message->kind == SLOW) on_slow(attempt);
  else on_answer(attempt, message->value);
  return true;
}

void connects_on_event(int fd) {
  struct attempt *attempt = attempts;
  while (attempt && attempt->call.socket != fd && attempt->slow_listener != fd) attempt = attempt->next;
  if (fd == network.listener) return accept_all(fd);
  // The descriptor of an event may have been closed and reused since.
  if (!attempt || attempt->is_unanswered) return;
  if (attempt->slow_listener == fd) return accept_all(fd);
  settle(attempt, EINPROGRESS);
  remove_if_done(attempt);
}

static void report(const struct attempt *attempt) {
  struct endpoint to = attempt->to;
  int flags = (attempt->is_blocking ? IS_BLOCKING : 0) | (to_loopback(&to) && listener_on_host(to) ? HAS_LISTENER : 0);
  send_message(CONNECT, attempt->id, attempt->call.pid, flags, &to);
}

void connects_on_link(bool is_up) {
  for (struct attempt *attempt = attempts, *next; attempt; attempt = next) {
    next = attempt->next;
    if (attempt->is_unanswered && is_up) report(attempt);
    else if (attempt->is_unanswered || attempt->accept_until_ms) abandon(attempt, ENETDOWN);
  }
}

bool is_diverted_port(uint16_t port) {
  static char **ports;
  if (!ports) ports = plan_list(TAG_DIVERT);
  char **at = ports;
  while (*at && atoi(*at) != port) at++;
  return *at != NULL;
}

// Whether a connection to there is none of the proxy's business.
static bool is_direct(struct endpoint to) {
  if (!network.is_gated) return !is_diverted_port(to.port);
  ino_t listener = to_loopback(&to) ? listener_inside(to) : 0;
  return listener && (network.has_namespace || is_own_listener(listener));
}

static bool aim_at_broker(struct attempt *attempt) {
  struct sockaddr_un *address = (struct sockaddr_un *)&attempt->target;
  char path[sizeof address->sun_path + 1] = {0};
  memcpy(path, address->sun_path, sizeof address->sun_path);
  const char *name = path + strlen(BROKER_PATH);
  if (strncmp(path, BROKER_PATH, strlen(BROKER_PATH)) || strchr(name, '/')) return false;
  strcpy(stpcpy(address->sun_path, BROKER_FOLDER), name);
  attempt->target_length = sizeof *address;
  return true;
}

enum route { TO_PROXY, AS_GIVEN, TO_TARGET, REFUSED };

static enum route route_of(struct attempt *attempt, bool is_internet) {
  int socket = attempt->call.socket;
  if (attempt->target.any.sa_family == AF_UNIX) return aim_at_broker(attempt) ? TO_TARGET : REFUSED;
  if (!is_internet || !is_in_namespace(socket)) return AS_GIVEN;
  if (socket_option(socket, SOL_SOCKET, SO_TYPE) == SOCK_DGRAM) {
    // The sandbox may still see the host's resolv.conf: under Landlock, or once the host has replaced that file.
    if (!network.is_gated || attempt->to.port != 53) return AS_GIVEN;
    aim_at(attempt, network.resolver_at);
    return TO_TARGET;
  }
  if (is_direct(attempt->to)) {
    // For an unspecified address the kernel would take the socket's own, which is not the one that was checked.
    if (network.is_gated && to_loopback(&attempt->to)) aim_at(attempt, attempt->to);
    return AS_GIVEN;
  }
  // A second call only asks how the first went. It gets a harmless address, in case another thread has disconnected.
  int state = socket_option(socket, IPPROTO_TCP, TCP_INFO);
  if (state < 0 || (state & 0xff) == TCP_CLOSE) return TO_PROXY;
  aim_at(attempt, ipv4_endpoint(INADDR_LOOPBACK, 0));
  return TO_TARGET;
}

// `localhost` is tried at ::1 first, and most servers listen only at 127.0.0.1. That miss needs no trip to the proxy.
static bool is_other_family(struct endpoint to) {
  struct endpoint ipv4 = ipv4_endpoint(INADDR_LOOPBACK, to.port);
  return IN6_IS_ADDR_LOOPBACK(&to.address) && !listener_on_host(to) && (listener_inside(ipv4) || listener_on_host(ipv4));
}

void on_connect(const struct seccomp_notif *call) {
  struct attempt given = {.id = next_id(), .slow_listener = -1, .target_length = (socklen_t)call->data.args[2]};
  bool is_read = given.target_length <= sizeof given.target &&
                 peek((pid_t)call->pid, call->data.args[1], &given.target, given.target_length);
  bool is_internet = is_read && endpoint_of(&given.target, given.target_length, &given.to);
  bool is_dns = given.to.port == 53, is_to_stub = network.has_namespace && is_same_endpoint(given.to, network.resolver_at);
  if (network.may_continue && (!is_internet || (is_dns ? is_to_stub : is_direct(given.to)))) return continue_call(call);
  if (!is_read) return respond(call->id, EACCES);
  if (attempt_count >= MAX_ATTEMPTS) return respond(call->id, EAGAIN);
  if (!take_socket(call, &given.call)) return network.may_continue ? continue_call(call) : respond(call->id, errno);
  given.is_blocking = !(fcntl(given.call.socket, F_GETFL) & O_NONBLOCK);
  enum route route = route_of(&given, is_internet);
  if (route == AS_GIVEN && network.may_continue) {
    close(given.call.socket);
    return continue_call(call);
  }
  if (route == REFUSED) return finish_call(&given.call, EACCES);
  if (route == TO_PROXY && is_other_family(given.to)) return finish_call(&given.call, ECONNREFUSED);
  if (route == TO_PROXY && !need_proxy()) return finish_call(&given.call, ENETDOWN);

  struct attempt *attempt = malloc(sizeof given);
  if (!attempt) fail("allocate memory");
  *attempt = given;
  attempt->next = attempts;
  attempts = attempt;
  attempt_count++;
  attempt->is_unanswered = route == TO_PROXY;
  if (route == TO_PROXY) return report(attempt);
  settle(attempt, connect_to_target(attempt));
  remove_if_done(attempt);
}

// No signal interrupts a call that the supervisor has received, so Ctrl+C and an alarm are looked for here.
int check_connects(void) {
  static int64_t next_check_ms;
  int64_t now = now_ms();
  if (!attempts) next_check_ms = now + CHECK_MS;
  if (now < next_check_ms) return attempts ? (int)(next_check_ms - now) : -1;
  next_check_ms = now + CHECK_MS;
  for (struct attempt *attempt = attempts, *next; attempt; attempt = next) {
    next = attempt->next;
    const struct socket_call *call = &attempt->call;
    uint64_t interrupting = TERMINATING_SIGNALS | (attempt->is_blocking ? BIT(SIGALRM) : 0);
    bool is_interrupted = call->socket >= 0 && (!is_call_waiting(call->notification) || has_signal(call->tid, interrupting));
    if (is_interrupted || (attempt->accept_until_ms && now > attempt->accept_until_ms)) abandon(attempt, EINTR);
  }
  return CHECK_MS;
}
