// A Node addon for `ptygate wrap`, since Node can neither copy a terminal's modes nor exit without resetting them.
// src/cli/wrap/system-calls.ts is its one user.
#define _GNU_SOURCE
#define NAPI_VERSION 8
#include <errno.h>
#include <fcntl.h>
#include <node_api.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

// Each argument is a number or a buffer.
struct arguments {
  int32_t numbers[3];
  void *buffer;
};

static struct arguments arguments_of(napi_env env, napi_callback_info call) {
  struct arguments read = {{-1, -1, -1}, NULL};
  napi_value values[3];
  if (napi_get_cb_info(env, call, &(size_t){3}, values, NULL, NULL)) return read;
  for (int at = 0; at < 3; at++) {
    bool is_buffer = false;
    napi_is_buffer(env, values[at], &is_buffer);
    if (is_buffer) napi_get_buffer_info(env, values[at], &read.buffer, NULL);
    else napi_get_value_int32(env, values[at], &read.numbers[at]);
  }
  return read;
}

static napi_value result_of(napi_env env, int32_t number) {
  napi_value result;
  return napi_create_int32(env, number, &result) ? NULL : result;
}

static napi_value call_ioctl(napi_env env, napi_callback_info call) {
  struct arguments given = arguments_of(env, call);
  void *argument = given.buffer ? given.buffer : (void *)(intptr_t)given.numbers[2];
  return result_of(env, TEMP_FAILURE_RETRY(ioctl(given.numbers[0], (uint32_t)given.numbers[1], argument)));
}

static napi_value call_poll(napi_env env, napi_callback_info call) {
  struct arguments given = arguments_of(env, call);
  return result_of(env, poll(&(struct pollfd){given.numbers[0], (short)given.numbers[1], 0}, 1, given.numbers[2]));
}

static napi_value call_pipe(napi_env env, napi_callback_info call) {
  return result_of(env, pipe2(arguments_of(env, call).buffer, O_CLOEXEC));
}

static napi_value kill_by_default(napi_env env, napi_callback_info call) {
  struct arguments given = arguments_of(env, call);
  int signal = given.numbers[1];
  struct sigaction original;
  bool is_changed = !sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, &original);
  // It was the program that crashed, so a core dump of this process would mislead.
  bool is_stop = signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
  if (!is_stop) prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
  kill(given.numbers[0], signal);
  if (is_changed) sigaction(signal, &original, NULL);
  return NULL;
}

static napi_value exit_now(napi_env env, napi_callback_info call) { _exit(arguments_of(env, call).numbers[0]); }

NAPI_MODULE_INIT() {
  const napi_property_descriptor functions[] = {
      {.utf8name = "ioctl", .method = call_ioctl},
      {.utf8name = "poll", .method = call_poll},
      {.utf8name = "pipe", .method = call_pipe},
      {.utf8name = "killByDefault", .method = kill_by_default},
      {.utf8name = "exit", .method = exit_now},
  };
  return napi_define_properties(env, exports, sizeof functions / sizeof *functions, functions) ? NULL : exports;
}
