// Starts the plan's program: the filter, then bubblewrap if there is one, then `enter`.
#include "supervisor.h"
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/resource.h>

// Where `enter` finds the plan inside bubblewrap. The plan's variables must not reach bubblewrap itself.
#define PLAN_FD 3
// The socket from `enter` to the process that makes the late mounts.
#define MOUNTER_FD 4

// Sends `fd` over the socket, or with a negative one receives a descriptor. Returns it, or -1.
int pass_descriptor(int socket, int fd) {
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
  struct iovec byte = {&(char){0}, 1};
  struct msghdr message = {.msg_iov = &byte, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  struct cmsghdr *header = CMSG_FIRSTHDR(&message);
  if (fd < 0) {
    if (recvmsg(socket, &message, MSG_CMSG_CLOEXEC) != 1 || header->cmsg_type != SCM_RIGHTS) return -1;
    memcpy(&fd, CMSG_DATA(header), sizeof fd);
    return fd;
  }
  *header = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  memcpy(CMSG_DATA(header), &fd, sizeof fd);
  return sendmsg(socket, &message, MSG_NOSIGNAL) == 1 ? fd : -1;
}

static void lower_limit(int resource, enum tag tag) {
  const char *value = plan_item(tag);
  struct rlimit bounds;
  if (!value || getrlimit(resource, &bounds)) return;
  rlim_t maximum = strtoull(value, NULL, 10);
  if (maximum < bounds.rlim_cur) bounds.rlim_cur = maximum;
  if (maximum < bounds.rlim_max) bounds.rlim_max = maximum;
  if (setrlimit(resource, &bounds)) fail("set a resource limit");
}

// With no_new_privs set, not even root regains capabilities on exec.
void drop_capabilities(void) {
  struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
  struct __user_cap_data_struct none[2] = {0};
  if (syscall(SYS_capset, &header, none)) fail("drop capabilities");
}

_Noreturn void enter(void) {
  if (plan_item(TAG_JOB)) fork_job();
  // Job control needs the shell to lead a session of its own, on this terminal.
  else if (setsid() < 0 || (isatty(0) && ioctl(0, TIOCSCTTY, 0))) fail("take over the terminal");
  if (plan_item(TAG_CONFINED)) {
    lower_limit(RLIMIT_NPROC, TAG_PROCESSES);
    lower_limit(RLIMIT_DATA, TAG_MEMORY);
    apply_landlock();
    drop_capabilities();
  }
  if (chdir(plan_item(TAG_DIRECTORY))) fail("enter the directory");
  char **argv = plan_list(TAG_ARGUMENT);
  execve(argv[0], argv, plan_list(TAG_VARIABLE));
  if (!plan_item(TAG_JOB)) fail("start the program");
  int code = errno == ENOENT ? 127 : 126;
  fprintf(stderr, "ptygate: could not start %s: %s\n", argv[0], strerror(errno));
  _exit(code);
}

_Noreturn void enter_from_wrapper(void) {
  if (lseek(PLAN_FD, 0, SEEK_SET) || !add_until_eof(&plan, PLAN_FD)) fail("read the plan");
  close(PLAN_FD);
  verify_mounts();
  int namespace = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
  if (namespace < 0 || pass_descriptor(MOUNTER_FD, namespace) < 0) fail("ask for the late mounts");
  // If this byte does not arrive, the mounter has failed and printed the reason.
  if (read(MOUNTER_FD, &(char){0}, 1) != 1) _exit(EXIT_SETUP);
  close(MOUNTER_FD);
  enter();
}

// Forks the process that waits outside for bubblewrap to finish. Returns the socket to it.
static int start_mounter(void) {
  int pair[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair)) fail("make a socket pair");
  pid_t mounter = fork();
  if (mounter < 0) fail("start a process");
  close(pair[mounter == 0 ? 0 : 1]);
  if (mounter > 0) return pair[0];
  close(daemon_fd());
  int namespace = pass_descriptor(pair[1], -1);
  if (namespace < 0) _exit(EXIT_SETUP);
  mount_in_namespace(namespace, plan_list(TAG_LATE_MOUNT));
  _exit(write(pair[1], "", 1) != 1);
}

static _Noreturn void run_wrapper(char **wrapper, int mounter) {
  // Duplicated first, since its number may be PLAN_FD or MOUNTER_FD.
  int spare = fcntl(mounter, F_DUPFD_CLOEXEC, MOUNTER_FD + 1);
  int file = memfd_create("plan", 0);
  if (write(file, plan.bytes, plan.length) != (ssize_t)plan.length || dup2(file, PLAN_FD) < 0) fail("pass the plan");
  if (file != PLAN_FD) close(file);
  if (dup2(spare, MOUNTER_FD) < 0) fail("pass the mounter's socket");
  execve(wrapper[0], wrapper, (char *[]){NULL});
  fail("start bubblewrap");
}

static _Noreturn void become_program(int to_supervisor, int mounter) {
  close(daemon_fd());
  if (chdir("/")) fail("leave its folder");
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, NULL);
  // Installed before bubblewrap, whose pid 1 in the sandbox would otherwise be an unfiltered process to hijack.
  if (plan_item(TAG_GATE)) {
    int listener = install_filter();
    if (pass_descriptor(to_supervisor, listener) < 0) fail("hand over the seccomp listener");
    close(listener);
  }
  close(to_supervisor);
  char **wrapper = plan_list(TAG_WRAPPER);
  if (wrapper[0]) run_wrapper(wrapper, mounter);
  enter();
}

// `listener` is -1 when the plan has no gate, or the child failed before it had one.
pid_t launch(int *listener) {
  int mounter = plan_item(TAG_WRAPPER) ? start_mounter() : -1;
  int pair[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair)) fail("make a socket pair");
  pid_t child = fork();
  if (child < 0) fail("start a process");
  close(pair[child == 0 ? 0 : 1]);
  if (child == 0) become_program(pair[1], mounter);
  if (mounter >= 0) close(mounter);
  *listener = pass_descriptor(pair[0], -1);
  close(pair[0]);
  return child;
}
