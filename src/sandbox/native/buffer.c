#include "supervisor.h"

void add_bytes(struct buffer *to, const void *bytes, size_t length) {
  if (to->length + length >= to->capacity) {
    to->capacity = 2 * (to->length + length) + 1;
    if (!(to->bytes = realloc(to->bytes, to->capacity))) fail("allocate memory");
  }
  memcpy(to->bytes + to->length, bytes, length);
  to->length += length;
  // The NUL is outside the length, and lets the content be read as a string.
  to->bytes[to->length] = '\0';
}

void add_field(struct buffer *to, const char *text) { add_bytes(to, text, strlen(text) + 1); }

void add_number(struct buffer *to, long number) {
  char text[24];
  snprintf(text, sizeof text, "%ld", number);
  add_field(to, text);
}

bool add_until_eof(struct buffer *to, int fd) {
  char chunk[16384];
  ssize_t length;
  while ((length = read(fd, chunk, sizeof chunk)) > 0) add_bytes(to, chunk, (size_t)length);
  return length == 0;
}

// Also returns false for an empty file, which is what a dying process has.
bool add_proc_file(struct buffer *to, pid_t pid, const char *name) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
  int fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return false;
  size_t before = to->length;
  bool is_complete = add_until_eof(to, fd);
  close(fd);
  return is_complete && to->length > before;
}
