// The network gate's entry points, and what its calls have in common.
#include "network.h"

// Linux 6.9. Before it, a thread's descriptors are reached through the first thread of its process.
#define PIDFD_FOR_THREAD O_EXCL
#define EVENTS_AT_ONCE 16

uint32_t next_id(void) {
  static uint32_t last_id;
  return ++last_id;
}

static pid_t process_of(pid_t tid) {
  static struct buffer status;
  status.length = 0;
  const char *line = add_proc_file(&status, tid, "status") ? strstr(status.bytes, "\nTgid:") : NULL;
  return line ? atoi(line + strlen("\nTgid:")) : tid;
}

// On failure, errno is what the call should return.
bool take_socket(const struct seccomp_notif *call, struct socket_call *taken) {
  *taken = (struct socket_call){call->id, (pid_t)call->pid, (pid_t)call->pid, -1};
  int process = (int)syscall(SYS_pidfd_open, taken->tid, 0);
  if (process < 0) {
    taken->pid = process_of(taken->tid);
    process = (int)syscall(SYS_pidfd_open, taken->tid, PIDFD_FOR_THREAD);
  }
  if (process < 0) process = (int)syscall(SYS_pidfd_open, taken->pid, 0);
  if (process < 0) return false;
  // The pid may have been reused, unless the call still waits.
  if (is_call_waiting(call->id)) taken->socket = (int)syscall(SYS_pidfd_getfd, process, (int)call->data.args[0], 0);
  int error = errno;
  close(process);
  errno = error;
  return taken->socket >= 0;
}

// The copy goes first: while it is open, the program's `close` would not take the socket out of its epoll sets.
void finish_call(struct socket_call *call, int error) {
  if (call->socket < 0) return;
  epoll_ctl(network.events, EPOLL_CTL_DEL, call->socket, NULL);
  close(call->socket);
  call->socket = -1;
  respond_with_result(call->notification, error);
}

void continue_call(const struct seccomp_notif *call) {
  struct tracee *tracee = find_tracee((pid_t)call->pid);
  if (tracee) tracee->deferral.is_past_notification = tracee->deferral.is_active;
  respond(call->id, 0);
}

// Bubblewrap binds a netlink socket of its own, before the sandbox is complete.
void network_on_notification(const struct seccomp_notif *call) {
  if (network.events < 0) respond(call->id, 0);
  else if (call->data.nr == SYS_connect) on_connect(call);
  else if (call->data.nr == SYS_listen) on_listen(call);
  else on_bind(call);
}

int network_fd(void) { return network.events; }

void network_on_events(void) {
  struct epoll_event events[EVENTS_AT_ONCE];
  int count = epoll_wait(network.events, events, EVENTS_AT_ONCE, 0);
  for (int at = 0; at < count; at++) {
    if (!link_on_event(events[at].data.fd)) connects_on_event(events[at].data.fd);
  }
}

// Returns the time until the next check, or -1.
int check_network(void) {
  if (network.events < 0) return -1;
  check_link();
  int timeout_ms = check_connects();
  return sooner(timeout_ms, check_listeners());
}
