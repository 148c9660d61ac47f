// Mounts made from outside, in a sandbox that bubblewrap has already built. They use descriptors, so a path that has
// vanished is skipped, one that has changed type gets the right mask, and nothing is ever created on the host. Programs
// in the sandbox lack the capability to do the same. ../backends/split-mounts.ts and mirrors.ts write the steps.
#include "supervisor.h"
#include <limits.h>
#include <linux/nsfs.h>
#include <sys/sendfile.h>

// Not every C library declares the mount API of Linux 5.2 and 5.12.
enum { OPEN_TREE = 428, MOVE_MOUNT = 429, FSOPEN = 430, FSCONFIG = 431, FSMOUNT = 432, MOUNT_SETATTR = 442 };
enum { READ_ONLY = 1, NO_SUID = 2, NO_DEVICES = 4, RECURSIVE = 0x8000, CLONE_TREE = 1, BOTH_BY_DESCRIPTOR = 0x44 };
enum { SET_STRING = 1, CREATE = 6, DETACH = 2, NO_FOLLOW = 8 };

// A step is one of these letters and an absolute path.
enum step {
  HIDE = 'h', PROTECT = 'r', OPEN = 'w', UNMOUNT = 'u', PIN = 'p', UNPIN = 'n',
  // Each of these selects a mirror for the steps that follow: a tmpfs that has only the entries that are put in it.
  NEW_MIRROR = 'M', OLD_MIRROR = 'O',
  // An entry of that mirror. KEEP binds only a mount point, and STUB makes an empty one for a mask.
  BIND = 'b', KEEP = 'k', COPY = 'c', STUB = 's', SUBDIRECTORY = 'd', REMOVE = 'x',
};
#define MOUNT_STEPS "hrwupn"
#define ENTRY_STEPS "bkcsdx"

// A copy is kept in memory, and is only made of settings.
#define MAX_COPY_BYTES (1024 * 1024)

// The sandbox fails if a path is replaced this many times in a row, each time within microseconds.
#define ATTEMPTS 100

static int set_attributes(int mount, unsigned flags, uint64_t set, uint64_t clear) {
  uint64_t attributes[4] = {set, clear};
  return (int)syscall(MOUNT_SETATTR, mount, "", AT_EMPTY_PATH | flags, attributes, sizeof attributes);
}

static int clone_mount(int directory, const char *path, uint64_t attributes) {
  int copy = (int)syscall(OPEN_TREE, directory, path, CLONE_TREE | RECURSIVE | AT_EMPTY_PATH);
  if (copy >= 0 && attributes && set_attributes(copy, RECURSIVE, attributes, 0)) fail("restrict a mount");
  return copy;
}

static int empty_tmpfs(mode_t mode) {
  char octal[8];
  snprintf(octal, sizeof octal, "%o", mode & 0777);
  int context = (int)syscall(FSOPEN, "tmpfs", 0);
  syscall(FSCONFIG, context, SET_STRING, "mode", octal, 0);
  syscall(FSCONFIG, context, CREATE, NULL, NULL, 0);
  int mount = (int)syscall(FSMOUNT, context, 0, READ_ONLY | NO_SUID | NO_DEVICES);
  close(context);
  return mount;
}

// Not recursive: cloning the mounts in it too would take quadratic time.
static int writable_clone(const char *path) {
  int writable = (int)syscall(OPEN_TREE, AT_FDCWD, path, CLONE_TREE);
  if (writable >= 0) set_attributes(writable, 0, 0, READ_ONLY);
  return writable;
}

// A file's mask is /dev/null mounted nodev, so opening it gives "Permission denied" instead of an empty file.
static int mask_for(int target) {
  struct stat status;
  if (fstat(target, &status)) return -1;
  return S_ISDIR(status.st_mode) ? empty_tmpfs(0755) : clone_mount(AT_FDCWD, "/dev/null", READ_ONLY | NO_DEVICES);
}

// Returns 0 or an errno.
static int attach(int mount, int target) {
  if (mount < 0) return errno;
  int error = syscall(MOVE_MOUNT, mount, "", target, "", BOTH_BY_DESCRIPTOR) ? errno : 0;
  close(mount);
  return error;
}

static int mount_over(enum step step, int target) {
  int mount = step == HIDE ? mask_for(target) : clone_mount(target, "", step == PROTECT ? READ_ONLY : 0);
  // The kernel refuses this only for what is read-only on the host too.
  if (mount >= 0 && step == OPEN) set_attributes(mount, 0, 0, READ_ONLY);
  return attach(mount, target);
}

// A directory that is in use stays mounted, or a shell in it would lose its cwd. It is made writable instead.
static int unmount(const char *path, int target) {
  struct stat status, parent;
  bool is_directory = !fstatat(target, "..", &parent, 0) && !fstat(target, &status);
  bool is_bound = is_directory && status.st_dev == parent.st_dev;
  if (is_bound && set_attributes(target, 0, 0, READ_ONLY)) return errno;
  close(target);
  bool is_done = !syscall(SYS_umount2, path, NO_FOLLOW | (is_bound ? 0 : DETACH)) || errno == EBUSY || errno == EINVAL;
  return is_done ? 0 : errno;
}

static bool is_mount_root(int target) {
  struct statx status;
  return !statx(target, "", AT_EMPTY_PATH, 0, &status) && (status.stx_attributes & MOUNT_ROOT);
}

static int open_path(const char *path, uint64_t resolve) {
  uint64_t how[3] = {O_PATH, 0, resolve};
  return (int)syscall(OPENAT2, AT_FDCWD, path, how, sizeof how);
}

// Pins are kept in a read-only tmpfs on an empty mount point that every procfs has, so no program can move them and
// nothing is created on the host. If the policy hides a parent of that mount point, its mask is such a tmpfs.
static const char *pins_directory(void) {
  static const char *const paths[] = {"/proc/fs/nfsd", "/proc/fs", "/proc"};
  for (size_t at = 0; at < sizeof paths / sizeof *paths; at++) {
    int directory = open_path(paths[at], NO_SYMLINKS);
    if (directory < 0) continue;
    if (!is_mount_root(directory) && (errno = mount_over(HIDE, directory))) break;
    close(directory);
    return paths[at];
  }
  fail("mount a folder for pins");
}

static void make_pin_directory(const char *pins, const char *name) {
  int writable = writable_clone(pins);
  mkdirat(writable, name, 0700);
  close(writable);
}

// A directory cannot be renamed while it is a mount point anywhere in the namespace. So a clone of it is mounted
// elsewhere and masked. Mounting it in place would make every rename into or out of it fail with EXDEV.
static int change_pin(enum step step, int directory) {
  struct stat status;
  char path[64];
  if (fstat(directory, &status)) return errno;
  if (!S_ISDIR(status.st_mode)) return 0;
  const char *pins = pins_directory();
  snprintf(path, sizeof path, "%s/%ju-%ju", pins, (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
  make_pin_directory(pins, path + strlen(pins) + 1);
  int mount_point = open_path(path, NO_SYMLINKS), error = 0;
  if (mount_point < 0) return errno;
  if (step == UNPIN) {
    while (!syscall(SYS_umount2, path, NO_FOLLOW | DETACH)) continue;
  } else if (!is_mount_root(mount_point)) {
    error = attach(clone_mount(directory, "", READ_ONLY), mount_point);
    // A second mount at the same point stacks on top of the first.
    if (!error) error = mount_over(HIDE, mount_point);
  }
  close(mount_point);
  return error;
}

static int apply_step(enum step step, const char *path) {
  // Only a restriction may follow a symlink that has replaced its path.
  int target = open_path(path, step == HIDE || step == PROTECT ? NO_MAGIC_LINKS : NO_SYMLINKS);
  // A path that cannot be reached from here cannot be reached from the sandbox either.
  if (target < 0) return errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == EACCES ? 0 : errno;
  if (step == UNMOUNT) return unmount(path, target);
  int error = 0;
  if (step == PROTECT && is_mount_root(target)) error = set_attributes(target, RECURSIVE, READ_ONLY, 0) ? errno : 0;
  else error = step == PIN || step == UNPIN ? change_pin(step, target) : mount_over(step, target);
  close(target);
  return error;
}

// `source` is the directory whose entries are shown. Without it, the mirror is out of reach and its steps are skipped.
static struct {
  int source, writable;
  size_t path_length;
  // For a sandbox that already runs, whose own view of the source is covered: a copy of the host's namespace.
  int host_namespace, sandbox_namespace;
} mirror = {-1, -1, 0, -1, -1};

// The kernel clones a mount only within the caller's namespace.
static void visit_host(bool is_there) {
  if (mirror.host_namespace >= 0 && setns(is_there ? mirror.host_namespace : mirror.sandbox_namespace, CLONE_NEWNS))
    fail("change the mount namespace");
}

static int select_mirror(enum step step, const char *path) {
  close(mirror.source);
  close(mirror.writable);
  mirror.writable = -1;
  mirror.path_length = strlen(path);
  visit_host(true);
  mirror.source = open_path(path, NO_SYMLINKS);
  int error = mirror.source < 0 ? errno : 0;
  visit_host(false);
  if (error) return error == EACCES || step == OLD_MIRROR ? 0 : error;
  struct stat status;
  if (fstat(mirror.source, &status)) return errno;
  if (step == NEW_MIRROR && (error = attach(empty_tmpfs(status.st_mode | S_IRWXU), mirror.source))) return error;
  mirror.writable = writable_clone(path);
  struct stat shown;
  if (mirror.writable < 0 || fstat(mirror.writable, &shown)) return errno;
  if (shown.st_dev != status.st_dev) return 0;
  // The host has replaced the directory, so the mirror is gone, and the steps would change the host's own files.
  close(mirror.writable);
  mirror.writable = -1;
  return ESTALE;
}

static void remove_entry(const char *path, const char *name) {
  while (!syscall(SYS_umount2, path, NO_FOLLOW | DETACH)) continue;
  if (unlinkat(mirror.writable, name, 0)) unlinkat(mirror.writable, name, AT_REMOVEDIR);
}

static void copy_entry(const char *name, const struct stat *status) {
  int from = openat(mirror.source, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  if (from < 0) return;
  int to = openat(mirror.writable, name, O_WRONLY | O_CREAT | O_EXCL, status->st_mode & 0777);
  if (to >= 0 && sendfile(to, from, NULL, MAX_COPY_BYTES) < 0) unlinkat(mirror.writable, name, 0);
  close(from);
  close(to);
}

static int bind_entry(const char *path, int entry) {
  visit_host(true);
  int mount = clone_mount(entry, "", mirror.host_namespace < 0 ? 0 : READ_ONLY | NO_SUID | NO_DEVICES);
  visit_host(false);
  // It is unbindable, or has just been replaced.
  if (mount < 0 && errno == EINVAL) return EINVAL;
  int target = mount < 0 ? -1 : open_path(path, NO_SYMLINKS), error = attach(mount, target);
  close(target);
  return error;
}

static int add_entry(enum step step, const char *path, const char *name, int entry) {
  struct stat status;
  char target[PATH_MAX] = {0};
  if (fstat(entry, &status) || (step == KEEP && !is_mount_root(entry))) return 0;
  if (S_ISLNK(status.st_mode)) {
    bool is_made = (step == BIND || step == COPY) && readlinkat(entry, "", target, sizeof target - 1) > 0;
    return is_made && symlinkat(target, mirror.writable, name) && errno != ENOENT ? errno : 0;
  }
  if (step == COPY && S_ISREG(status.st_mode)) copy_entry(name, &status);
  if (step == COPY || (step == SUBDIRECTORY && !S_ISDIR(status.st_mode))) return 0;
  if (S_ISDIR(status.st_mode) ? mkdirat(mirror.writable, name, (status.st_mode & 0777) | S_IRWXU)
                              : mknodat(mirror.writable, name, S_IFREG, 0))
    return errno == ENOENT || errno == EEXIST ? 0 : errno;
  int error = step == BIND || step == KEEP ? bind_entry(path, entry) : 0;
  if (error) remove_entry(path, name);
  return error == EINVAL ? 0 : error;
}

// An entry that has vanished or cannot be reached is left out, which is the safe side.
static int change_entry(enum step step, const char *path) {
  if (mirror.writable < 0) return 0;
  if (strlen(path) <= mirror.path_length) return EINVAL;
  const char *name = path + mirror.path_length + 1;
  uint64_t how[3] = {O_PATH | O_NOFOLLOW, 0, NO_SYMLINKS};
  // What was a directory when the steps were written may be a symlink in the mirror, which must not lead out of it.
  int shown = (int)syscall(OPENAT2, mirror.writable, name, how, sizeof how);
  if (shown < 0 && errno != ENOENT) return 0;
  close(shown);
  if (step == REMOVE) return remove_entry(path, name), 0;
  int entry = (int)syscall(OPENAT2, mirror.source, name, how, sizeof how);
  if (entry < 0) return 0;
  int error = add_entry(step, path, name, entry);
  close(entry);
  return error;
}

static int run_step(enum step step, const char *path) {
  if (step == NEW_MIRROR || step == OLD_MIRROR) return select_mirror(step, path);
  if (step && strchr(ENTRY_STEPS, step)) return change_entry(step, path);
  return step && strchr(MOUNT_STEPS, step) ? apply_step(step, path) : EINVAL;
}

// Steps that update a mirror come first.
void mount_in_namespace(int namespace, char **steps) {
  int owner = ioctl(namespace, NS_GET_USERNS);
  if (owner < 0 || setns(owner, CLONE_NEWUSER)) fail("enter the sandbox's user namespace");
  mirror.sandbox_namespace = namespace;
  bool needs_host = *steps && **steps == OLD_MIRROR;
  if (needs_host && (unshare(CLONE_NEWNS) || (mirror.host_namespace = open("/proc/self/ns/mnt", O_RDONLY)) < 0))
    fail("copy the host's mount namespace");
  if (setns(namespace, CLONE_NEWNS)) fail("enter the sandbox's mount namespace");
  umask(0);
  bool has_failed = false;
  // One failure must not leave the remaining paths unprotected.
  for (; *steps; steps++) {
    int error = ENOENT;
    for (int count = 0; error == ENOENT && count < ATTEMPTS; count++) error = run_step(**steps, *steps + 1);
    if (error) fprintf(stderr, "ptygate: could not change the mount at %s: %s\n", *steps + 1, strerror(error));
    has_failed |= error != 0;
  }
  if (has_failed) _exit(EXIT_SETUP);
}

// `pid` is any process in the sandbox.
int mount_in_running_sandbox(const char *pid, char **steps) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%s/ns/mnt", pid);
  mount_in_namespace(open(path, O_RDONLY), steps);
  return 0;
}
