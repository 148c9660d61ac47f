// Replaces every system call in the supervisor's sources with a stub, so no input starts, signals or opens anything. A
// target includes this, and then the sources that it tests.
#pragma once
#include "supervisor.h"
#include <assert.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/un.h>

#pragma GCC poison execve execv fork system posix_spawn

#define STUB_FD 1000

struct input {
  const uint8_t *bytes;
  size_t length;
};

// The daemon's bytes that have not been read yet.
static struct input from_daemon;
static jmp_buf refused;

static size_t take(struct input *from, void *bytes, size_t length) {
  if (length > from->length) length = from->length;
  if (length == 0) return 0;
  memcpy(bytes, from->bytes, length);
  from->bytes += length;
  from->length -= length;
  return length;
}

_Noreturn void fail(const char *what) {
  (void)what;
  longjmp(refused, 1);
}

// Each target defines its own checks of a report.
static void on_report(const char *bytes, size_t length);

static ssize_t send_report(const struct msghdr *header) {
  const struct iovec *parts = header->msg_iov;
  const char *bytes = parts[1].iov_base;
  size_t length = parts[1].iov_len;
  assert(*(uint32_t *)parts[0].iov_base == length && length > 0 && bytes[length - 1] == '\0');
  on_report(bytes, length);
  return (ssize_t)(parts[0].iov_len + length);
}

static int ignore(int result, ...) { return result; }

#define socket(...) ignore(STUB_FD, __VA_ARGS__)
#define connect(...) ignore(0, __VA_ARGS__)
#define close(...) ignore(0, __VA_ARGS__)
#define recv(fd, bytes, length, flags) (ssize_t) take(&from_daemon, bytes, length)
#define sendmsg(fd, header, flags) send_report(header)
#define syscall(...) ignore(STUB_FD, __VA_ARGS__)
#define _exit(code) fail("go on")
