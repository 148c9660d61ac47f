// The input is the daemon's first message. Property: a plan is either refused, or has all that its readers rely on.
#include "harness.h"

// Reads its arguments as printing would.
static int print_nowhere(const char *format, ...) {
  va_list values;
  va_start(values, format);
  int length = vsnprintf(NULL, 0, format, values);
  va_end(values);
  return length;
}

static int open_mount(const char *path) {
  assert(path > plan.bytes && path + strlen(path) < plan.bytes + plan.length && path[-1] == ' ' && path[0] == '/');
  return STUB_FD;
}

static int describe_mount(struct statx *more) {
  more->stx_attributes = UINT64_MAX;
  return 0;
}

// The supervisor never frees a list, since an exec follows. Here they are freed at the end of the run.
static void *lists[8];
static size_t list_count;
static char **listed(char **list) { return lists[list_count++] = list; }

#include <buffer.c>
#include <connection.c>
#include <plan.c>

#undef syscall
#define syscall(number, folder, path, ...) ignore(open_mount(path), __VA_ARGS__)
#define fstat(fd, status) (memset(status, 0, sizeof *(status)), 0)
#define statx(fd, path, flags, mask, more) describe_mount(more)
#define stat(...) ignore(-1, __VA_ARGS__)
#define poll(...) ignore(1, __VA_ARGS__)
#define fprintf(to, ...) print_nowhere(__VA_ARGS__)
#define dprintf(to, format, before, code, after) (assert(before && after), print_nowhere(format, before, code, after))
#define plan_list(tag) listed(plan_list(tag))
#include <persistent.c>
#include <verify-mounts.c>
#undef plan_list

static void on_report(const char *bytes, size_t length) { assert(!"Reading a plan reports nothing."); }

// Every item must be reachable: one that the supervisor skipped could be a restriction.
static void check_items(void) {
  size_t bytes = 0;
  for (const char *tag = TAGS; *tag; tag++) {
    char **list = plan_list((enum tag) * tag);
    assert(plan_item((enum tag) * tag) == list[0]);
    for (char **item = list; *item; item++) bytes += strlen(*item) + 2;
    free(list);
  }
  assert(bytes == plan.length);
  assert(plan_item(TAG_ARGUMENT) && plan_item(TAG_DIRECTORY));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
  // Half of the inputs get a correct length prefix, or few would reach item parsing.
  struct buffer framed = {0};
  if (length > 0 && bytes[0] % 2) add_bytes(&framed, &(uint32_t){(uint32_t)length - 1}, sizeof(uint32_t));
  if (length > 0) add_bytes(&framed, bytes + 1, length - 1);
  from_daemon = (struct input){(uint8_t *)framed.bytes, framed.length};
  if (!setjmp(refused)) {
    daemon_connect("supervisor.sock");
    check_items();
    if (plan_item(TAG_PERSISTENT)) print_exit_and_wait(0);
    verify_mounts();
  }
  while (list_count > 0) free(lists[--list_count]);
  free(framed.bytes);
  free(plan.bytes);
  plan = (struct buffer){0};
  return 0;
}
