// The kernel's constants are spelled out, because the headers of a build machine are often older than its kernel.
#include "supervisor.h"

enum { CREATE_RULESET = 444, ADD_RULE = 445, RESTRICT_SELF = 446 };
enum { ASK_VERSION = 1, PATH_BENEATH = 1, SCOPES_SINCE_ABI = 6 };
enum { SCOPE_ABSTRACT_SOCKETS = 1, SCOPE_SIGNALS = 2 };
enum {
  EXECUTE = 1 << 0,
  WRITE_FILE = 1 << 1,
  READ_FILE = 1 << 2,
  READ_DIR = 1 << 3,
  MAKE_CHAR = 1 << 6,
  MAKE_BLOCK = 1 << 11,
  TRUNCATE = 1 << 14,
  ALL_OF_ABI_3 = (1 << 15) - 1,
  FOR_FILES = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE,
};

struct ruleset {
  uint64_t files, network, scopes;
};

struct __attribute__((packed)) rule {
  uint64_t access;
  int32_t fd;
};

int landlock_abi(void) {
  long abi = syscall(CREATE_RULESET, NULL, 0, ASK_VERSION);
  return abi < 0 ? 0 : (int)abi;
}

static void grant(int ruleset, enum tag tag, uint64_t access) {
  for (char **path = plan_list(tag); *path; path++) {
    // A missing path or a symlink gets no rule: a symlink's target has its own rule or none.
    struct rule rule = {access, open(*path, O_PATH | O_NOFOLLOW | O_CLOEXEC)};
    struct stat status;
    if (rule.fd < 0) continue;
    if (!fstat(rule.fd, &status) && !S_ISLNK(status.st_mode)) {
      if (!S_ISDIR(status.st_mode)) rule.access &= FOR_FILES;
      if (rule.access && syscall(ADD_RULE, ruleset, PATH_BENEATH, &rule, 0)) fail("add a Landlock rule");
    }
    close(rule.fd);
  }
}

// Under bubblewrap there are no path rules, and this only blocks abstract sockets and signals to the outside.
void apply_landlock(void) {
  struct ruleset handled = {
      .files = plan_item(TAG_LIST) ? ALL_OF_ABI_3 : 0,
      .scopes = landlock_abi() >= SCOPES_SINCE_ABI ? SCOPE_ABSTRACT_SOCKETS | SCOPE_SIGNALS : 0,
  };
  if (!handled.files && !handled.scopes) return;
  int ruleset = (int)syscall(CREATE_RULESET, &handled, sizeof handled, 0);
  if (ruleset < 0) fail("make a Landlock ruleset");
  grant(ruleset, TAG_LIST, READ_DIR);
  grant(ruleset, TAG_READ, EXECUTE | READ_FILE | READ_DIR);
  grant(ruleset, TAG_WRITE, ALL_OF_ABI_3 & ~(MAKE_CHAR | MAKE_BLOCK));
  if (syscall(RESTRICT_SELF, ruleset, 0)) fail("enter the Landlock sandbox");
  close(ruleset);
}
