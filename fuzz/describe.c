// The input is an exec's registers, then its caller's memory, which also serves as the content of its /proc files.
// Property: the report equals what a naive reading of that memory gives.
#include "harness.h"

#define BASE 4096
#define MEMORY_BYTES (2 * 4096)
#define LINK "/link"

static char memory[MEMORY_BYTES];
static struct input proc_file;

static bool is_mapped(uint64_t address, size_t length) {
  return address >= BASE && address - BASE <= MEMORY_BYTES - length;
}

static ssize_t read_memory(const struct iovec *here, const struct iovec *there) {
  uint64_t address = (uint64_t)there->iov_base;
  if (!is_mapped(address, there->iov_len)) return -1;
  memcpy(here->iov_base, memory + (address - BASE), there->iov_len);
  return (ssize_t)there->iov_len;
}

#define process_vm_readv(pid, here, count, there, ...) read_memory(here, there)
#define readlink(path, target, room) (memcpy(target, LINK, strlen(LINK)), (ssize_t)strlen(LINK))
#define open(...) ignore(STUB_FD, __VA_ARGS__)
#define read(fd, bytes, length) (ssize_t) take(&proc_file, bytes, length)
#include <buffer.c>
#include <describe.c>

static void on_report(const char *bytes, size_t length) { assert(!"Describing sends nothing."); }

static const char *string_at(uint64_t address) {
  if (!is_mapped(address, 1)) return NULL;
  const char *text = memory + (address - BASE);
  return memchr(text, '\0', MEMORY_BYTES - (address - BASE)) ? text : NULL;
}

static bool describe_plainly(struct buffer *to, int folder, uint64_t path_at, uint64_t slot) {
  const char *path = string_at(path_at);
  if (!path) return false;
  if (folder != AT_FDCWD && path[0] != '/') add_bytes(to, LINK "/", strlen(LINK) + (path[0] != '\0'));
  add_field(to, path);
  add_field(to, LINK);
  for (uint64_t argument; slot; slot += sizeof argument) {
    if (!is_mapped(slot, sizeof argument)) return false;
    memcpy(&argument, memory + (slot - BASE), sizeof argument);
    if (!argument) break;
    if (!string_at(argument)) return false;
    add_field(to, string_at(argument));
  }
  return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
  struct input input = {bytes, length};
  struct {
    uint8_t is_at, has_folder, fill;
    uint16_t path, arguments, offset;
  } head = {0};
  take(&input, &head, sizeof head);
  proc_file = input;
  size_t offset = head.offset % MEMORY_BYTES;
  memset(memory, head.fill, sizeof memory);
  take(&input, memory + offset, MEMORY_BYTES - offset);

  bool is_at = head.is_at % 2;
  int folder = is_at && head.has_folder % 2 ? 5 : AT_FDCWD;
  struct seccomp_notif call = {.pid = 7, .data = {.nr = is_at ? SYS_execveat : SYS_execve, .args = {(uint64_t)folder}}};
  call.data.args[is_at] = head.path;
  call.data.args[is_at + 1] = head.arguments;

  struct buffer got = {0}, wanted = {0};
  bool is_seen = describe_requested(&got, &call);
  assert(got.length <= MAX_ARGUMENT_BYTES + PAGE);
  bool is_readable = describe_plainly(&wanted, folder, head.path, head.arguments);
  if (wanted.length < MAX_ARGUMENT_BYTES) assert(is_seen == is_readable);
  if (is_seen) assert(got.length == wanted.length && !memcmp(got.bytes, wanted.bytes, got.length));
  free(got.bytes);
  free(wanted.bytes);

  // The stub finds every file.
  assert(!is_path_missing(&call));
  bool dies_of_it;
  has_terminating_signal(7, &dies_of_it);
  return 0;
}
