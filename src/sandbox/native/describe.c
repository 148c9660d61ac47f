// Inspects a process from outside: the file, directory and arguments that it is about to run, and its signal state.
#include "supervisor.h"
#include <limits.h>

#define PAGE 4096
// The kernel's limit on a program's arguments, whatever the stack limit.
#define MAX_ARGUMENT_BYTES (6 * 1024 * 1024)

static bool add_symlink_target(struct buffer *to, pid_t pid, const char *name) {
  char path[64], target[PATH_MAX];
  snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
  ssize_t length = readlink(path, target, sizeof target - 1);
  if (length < 0) return false;
  target[length] = '\0';
  add_field(to, target);
  return true;
}

// The process has loaded the program and is stopped, so this is what will run.
bool describe_loaded(struct buffer *to, pid_t pid) {
  return add_symlink_target(to, pid, "exe") && add_symlink_target(to, pid, "cwd") && add_proc_file(to, pid, "cmdline");
}

bool peek(pid_t pid, uint64_t address, void *bytes, size_t length) {
  struct iovec local = {bytes, length}, remote = {(void *)address, length};
  return process_vm_readv(pid, &local, 1, &remote, 1, 0) == (ssize_t)length;
}

static bool add_string(struct buffer *to, pid_t pid, uint64_t address) {
  char page[PAGE];
  while (to->length < MAX_ARGUMENT_BYTES) {
    size_t length = PAGE - address % PAGE;
    if (!peek(pid, address, page, length)) return false;
    char *end = memchr(page, '\0', length);
    add_bytes(to, page, end ? (size_t)(end - page + 1) : length);
    if (end) return true;
    address += length;
  }
  return false;
}

// Joins execveat's descriptor and path.
static bool add_path_at(struct buffer *to, pid_t pid, int directory, uint64_t address) {
  char first, name[32];
  if (!peek(pid, address, &first, 1)) return false;
  if (directory == AT_FDCWD || first == '/') return add_string(to, pid, address);
  snprintf(name, sizeof name, "fd/%d", directory);
  if (!add_symlink_target(to, pid, name)) return false;
  if (first == '\0') return true;
  to->bytes[to->length - 1] = '/';
  return add_string(to, pid, address);
}

// Reads the caller's memory, which can still change. Used only when another tracer is attached.
bool describe_requested(struct buffer *to, const struct seccomp_notif *call) {
  pid_t pid = (pid_t)call->pid;
  bool at = call->data.nr == SYS_execveat;
  if (!add_path_at(to, pid, at ? (int)call->data.args[0] : AT_FDCWD, call->data.args[at])) return false;
  if (!add_symlink_target(to, pid, "cwd")) return false;
  for (uint64_t slot = call->data.args[at + 1], argument; slot; slot += sizeof argument) {
    if (!peek(pid, slot, &argument, sizeof argument)) return false;
    if (!argument) break;
    if (!add_string(to, pid, argument)) return false;
  }
  return true;
}

// Most execs are misses in a PATH search. Refusing is always safe, so those need no tracing and no verdict.
bool is_path_missing(const struct seccomp_notif *call) {
  static struct buffer path;
  path.length = 0;
  pid_t pid = (pid_t)call->pid;
  if (call->data.nr != SYS_execve || !add_string(&path, pid, call->data.args[0]) || path.bytes[0] != '/') return false;
  char root_path[32];
  snprintf(root_path, sizeof root_path, "/proc/%d/root", pid);
  int root = open(root_path, O_PATH | O_CLOEXEC);
  if (root < 0) return false;
  // A symlink such as /proc/self may resolve differently for the caller than for the supervisor.
  uint64_t how[] = {O_PATH | O_CLOEXEC, 0, IN_ROOT | NO_SYMLINKS};
  int file = (int)syscall(OPENAT2, root, path.bytes, how, sizeof how);
  bool is_absent = file < 0 && errno == ENOENT;
  if (file >= 0) close(file);
  close(root);
  return is_absent;
}

static uint64_t signal_set(const char *status, const char *label) {
  const char *line = strstr(status, label);
  return line ? strtoull(line + strlen(label), NULL, 16) : 0;
}

bool has_handler(pid_t tid, int signal) {
  static struct buffer status;
  status.length = 0;
  return !add_proc_file(&status, tid, "status") || (signal_set(status.bytes, "\nSigCgt:") & BIT(signal));
}

bool is_terminating_signal(int signal) { return signal > 0 && signal < NSIG && (TERMINATING_SIGNALS & BIT(signal)); }

static uint64_t deliverable_signals(const char *status) {
  uint64_t pending = signal_set(status, "\nSigPnd:") | signal_set(status, "\nShdPnd:");
  return pending & ~(signal_set(status, "\nSigBlk:") | signal_set(status, "\nSigIgn:"));
}

bool has_signal(pid_t tid, uint64_t signals) {
  static struct buffer status;
  status.length = 0;
  return !add_proc_file(&status, tid, "status") || (deliverable_signals(status.bytes) & signals);
}

// Whether a terminating signal is pending. `dies_of_it`: it would kill the resumed process before any code runs.
bool has_terminating_signal(pid_t pid, bool *dies_of_it) {
  static struct buffer status;
  status.length = 0;
  *dies_of_it = false;
  if (!add_proc_file(&status, pid, "status")) return true;
  // The init process of a PID namespace ignores such signals.
  const char *ids = strstr(status.bytes, "\nNSpid:"), *end = ids ? strchr(ids + 1, '\n') : NULL;
  *dies_of_it = end && memcmp(end - 2, "\t1", 2) != 0;
  return deliverable_signals(status.bytes) & TERMINATING_SIGNALS;
}
