// Bubblewrap mounts by path, and meanwhile a program in another terminal can replace a path with a symlink.
#include "supervisor.h"

// Checks that each path is a mount of the intended file. If all are, no mount can have landed elsewhere.
void verify_mounts(void) {
  for (char **item = plan_list(TAG_MOUNT); *item; item++) {
    char *rest;
    uint64_t device = strtoull(*item, &rest, 10), inode = strtoull(rest, &rest, 10);
    uint64_t how[3] = {O_PATH | O_CLOEXEC, 0, NO_SYMLINKS};
    int fd = (int)syscall(OPENAT2, AT_FDCWD, rest + 1, how, sizeof how);
    struct stat status;
    struct statx extended;
    bool is_intended = fd >= 0 && !fstat(fd, &status) && !statx(fd, "", AT_EMPTY_PATH, 0, &extended) &&
                       (extended.stx_attributes & MOUNT_ROOT) &&
                       (inode == 0 || (status.st_dev == device && status.st_ino == inode));
    if (!is_intended) {
      fprintf(stderr, "ptygate: %s changed while the sandbox was being made\n", rest + 1);
      _exit(EXIT_SETUP);
    }
    close(fd);
  }
}
