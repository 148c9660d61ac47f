// The seccomp filter: every exec notifies the supervisor, and the ways around that are refused.
#include "supervisor.h"
#include <linux/audit.h>
#include <linux/filter.h>
#include <stddef.h>

#if defined(__x86_64__)
#define OWN_ABI AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define OWN_ABI AUDIT_ARCH_AARCH64
#else
#error "The exec gate is written for x86-64 and arm64."
#endif

// Linux 5.19. Without it, a signal such as SIGWINCH would restart a call that is being answered.
#define WAIT_KILLABLE_RECV (1UL << 5)
#define X32_CALLS 0x40000000
#define ALL_BITS 0xffffffff

#define LOAD(field) ((struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field)))
#define RETURN(action) ((struct sock_filter)BPF_STMT(BPF_RET | BPF_K, action))
#define JUMP(test, value, yes, no) ((struct sock_filter)BPF_JUMP(BPF_JMP | test | BPF_K, value, yes, no))
#define REFUSE(error) (SECCOMP_RET_ERRNO | (error))

static struct sock_filter program[256];
static unsigned short length;

static void emit(struct sock_filter instruction) { program[length++] = instruction; }

static void on_call(unsigned number, unsigned action) {
  emit(JUMP(BPF_JEQ, number, 0, 1));
  emit(RETURN(action));
}

// Compares the argument's low 32 bits, which are all that the kernel reads of an int.
static void on_argument(unsigned number, int index, unsigned mask, unsigned value, unsigned action) {
  emit(JUMP(BPF_JEQ, number, 0, 5));
  struct sock_filter load = LOAD(args[0]);
  load.k += (unsigned)index * sizeof(uint64_t);
  emit(load);
  emit((struct sock_filter)BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask));
  emit(JUMP(BPF_JEQ, value, 0, 1));
  emit(RETURN(action));
  emit(LOAD(nr));
}

// Notifies of each sigaction change, since a filter cannot read the flags behind the pointer. See signal-deferral.c.
static void on_new_action(void) {
  // No fault signal or SIGABRT arrives while a thread waits in a call. Every Python process and bash script catches
  // SIGINT without SA_RESTART: too many to trace, for an exec that Ctrl+C is meant to stop anyway.
  const uint64_t exempt = FAULT_SIGNALS | BIT(SIGABRT) | BIT(SIGINT);
  int to_allow = __builtin_popcountll(exempt) + 5;
  emit(JUMP(BPF_JEQ, SYS_rt_sigaction, 0, to_allow + 2));
  emit(LOAD(args[0]));
  for (int signal = 1; signal < NSIG; signal++) {
    if (exempt & BIT(signal)) emit(JUMP(BPF_JEQ, signal, --to_allow, 0));
  }
  // If both halves of the pointer are zero, the call only reads the action.
  struct sock_filter half = LOAD(args[1]);
  emit(half);
  emit(JUMP(BPF_JEQ, 0, 0, 2));
  half.k += sizeof(uint32_t);
  emit(half);
  emit(JUMP(BPF_JEQ, 0, 1, 0));
  emit(RETURN(SECCOMP_RET_USER_NOTIF));
  emit(RETURN(SECCOMP_RET_ALLOW));
}

// Landlock leaves a program in the host's network and among its sockets, so `connect` must be the only way to either.
static void refuse_implicit_connects(void) {
  // A datagram socket can send to any path. The mask also matches SOCK_RAW, which is equivalent here.
  on_argument(SYS_socketpair, 1, 0xe, SOCK_DGRAM, REFUSE(EACCES));
  emit(JUMP(BPF_JEQ, SYS_socket, 0, 7));
  emit(LOAD(args[0]));
  emit(JUMP(BPF_JEQ, AF_UNIX, 0, 4));
  emit(LOAD(args[1]));
  emit((struct sock_filter)BPF_STMT(BPF_ALU | BPF_AND | BPF_K, 0xe));
  emit(JUMP(BPF_JEQ, SOCK_DGRAM, 0, 1));
  emit(RETURN(REFUSE(EACCES)));
  emit(LOAD(nr));
  if (!plan_item(TAG_NETWORK)) return;
  on_argument(SYS_sendto, 3, MSG_FASTOPEN, MSG_FASTOPEN, REFUSE(EOPNOTSUPP));
  on_argument(SYS_sendmsg, 2, MSG_FASTOPEN, MSG_FASTOPEN, REFUSE(EOPNOTSUPP));
  on_argument(SYS_sendmmsg, 3, MSG_FASTOPEN, MSG_FASTOPEN, REFUSE(EOPNOTSUPP));
}

// Returns the descriptor on which the notifications arrive.
int install_filter(void) {
  // Other ABIs have different system call numbers for exec.
  emit(LOAD(arch));
  emit(JUMP(BPF_JEQ, OWN_ABI, 1, 0));
  emit(RETURN(REFUSE(ENOSYS)));
  emit(LOAD(nr));
  emit(JUMP(BPF_JGE, X32_CALLS, 0, 1));
  emit(RETURN(REFUSE(ENOSYS)));

  on_call(SYS_execve, SECCOMP_RET_USER_NOTIF);
  on_call(SYS_execveat, SECCOMP_RET_USER_NOTIF);
  on_new_action();
  on_argument(SYS_ptrace, 0, ALL_BITS, PTRACE_TRACEME, SECCOMP_RET_USER_NOTIF);
  on_argument(SYS_ptrace, 0, ALL_BITS, PTRACE_ATTACH, SECCOMP_RET_USER_NOTIF);
  on_argument(SYS_ptrace, 0, ALL_BITS, PTRACE_SEIZE, SECCOMP_RET_USER_NOTIF);
  // A listener installed later would receive the notifications instead.
  on_argument(SYS_seccomp, 1, SECCOMP_FILTER_FLAG_NEW_LISTENER, SECCOMP_FILTER_FLAG_NEW_LISTENER, REFUSE(EPERM));
  // These two inject input into a terminal.
  on_argument(SYS_ioctl, 1, ALL_BITS, TIOCSTI, REFUSE(EPERM));
  on_argument(SYS_ioctl, 1, ALL_BITS, TIOCLINUX, REFUSE(EPERM));
  // io_uring operations bypass seccomp.
  on_call(SYS_io_uring_setup, REFUSE(ENOSYS));

  if (plan_item(TAG_CONFINED)) {
    // No mount hides the kernel's keyrings, and a network namespace does not block vsock to a virtual machine's host.
    on_call(SYS_keyctl, REFUSE(ENOSYS));
    on_call(SYS_add_key, REFUSE(ENOSYS));
    on_call(SYS_request_key, REFUSE(ENOSYS));
    on_argument(SYS_socket, 0, ALL_BITS, AF_VSOCK, REFUSE(EAFNOSUPPORT));
  }
  if (plan_item(TAG_NO_UNIX_SOCKETS)) refuse_implicit_connects();
  if (is_network_supervised()) on_call(SYS_connect, SECCOMP_RET_USER_NOTIF);
  if (is_network_supervised()) on_call(SYS_listen, SECCOMP_RET_USER_NOTIF);
  if (plan_item(TAG_NETWORK)) on_call(SYS_bind, SECCOMP_RET_USER_NOTIF);
  emit(RETURN(SECCOMP_RET_ALLOW));

  struct sock_fprog filter = {length, program};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)) fail("give up new privileges");
  long listener =
      syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER | WAIT_KILLABLE_RECV, &filter);
  if (listener < 0) fail("install the seccomp filter");
  return (int)listener;
}
