// Mounts made from outside, in a sandbox that bubblewrap has already built. They use descriptors, so a path that has
// vanished is skipped, one that has changed type gets the right mask, and no mount point is ever created. Programs in
// the sandbox lack the capability to do the same. ../backends/late-mounts.ts writes the steps.
#include "supervisor.h"
#include <linux/nsfs.h>

// Not every C library declares the mount API of Linux 5.2 and 5.12.
enum { OPEN_TREE = 428, MOVE_MOUNT = 429, FSOPEN = 430, FSCONFIG = 431, FSMOUNT = 432, MOUNT_SETATTR = 442 };
enum { READ_ONLY = 1, NO_SUID = 2, NO_DEVICES = 4, RECURSIVE = 0x8000, CLONE_TREE = 1, BOTH_BY_DESCRIPTOR = 0x44 };
enum { SET_STRING = 1, CREATE = 6, DETACH = 2, NO_FOLLOW = 8 };

// A step is one of these letters and an absolute path.
enum step { HIDE = 'h', PROTECT = 'r', OPEN = 'w', UNMOUNT = 'u', PIN = 'p', UNPIN = 'n' };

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

// A file's mask is /dev/null mounted nodev, so opening it gives "Permission denied" instead of an empty file.
static int mask_for(int target) {
  struct stat status;
  if (fstat(target, &status)) return -1;
  if (!S_ISDIR(status.st_mode)) return clone_mount(AT_FDCWD, "/dev/null", READ_ONLY | NO_DEVICES);
  int context = (int)syscall(FSOPEN, "tmpfs", 0);
  syscall(FSCONFIG, context, SET_STRING, "mode", "755", 0);
  syscall(FSCONFIG, context, CREATE, NULL, NULL, 0);
  int mask = (int)syscall(FSMOUNT, context, 0, READ_ONLY | NO_SUID | NO_DEVICES);
  close(context);
  return mask;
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

// Uses a writable, non-recursive clone of the tmpfs: cloning the pins in it too would take quadratic time.
static void make_pin_directory(const char *pins, const char *name) {
  int writable = (int)syscall(OPEN_TREE, AT_FDCWD, pins, CLONE_TREE);
  set_attributes(writable, 0, 0, READ_ONLY);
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

void mount_in_namespace(int namespace, char **steps) {
  int owner = ioctl(namespace, NS_GET_USERNS);
  if (owner < 0 || setns(owner, CLONE_NEWUSER) || setns(namespace, CLONE_NEWNS)) fail("enter the sandbox's mount namespace");
  bool has_failed = false;
  // One failure must not leave the remaining paths unprotected.
  for (; *steps; steps++) {
    int error = strchr("hrwupn", **steps) && **steps ? ENOENT : EINVAL;
    for (int count = 0; error == ENOENT && count < ATTEMPTS; count++) error = apply_step(**steps, *steps + 1);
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
