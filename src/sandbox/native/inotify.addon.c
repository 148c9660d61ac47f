// A Node addon for undo's change tracker. `fs.watch` will not do: it hides a queue overflow, does not report the close
// that follows a write through mmap, and cannot be drained synchronously. src/undo/inotify.ts is its one user.
#define NAPI_VERSION 8
#include <errno.h>
#include <node_api.h>
#include <sys/inotify.h>
#include <unistd.h>

// A system call's result, or the negated errno.
static napi_value result_of(napi_env env, long value) {
  napi_value result;
  return napi_create_int32(env, value < 0 ? -errno : (int32_t)value, &result) ? NULL : result;
}

// Every function but `open` takes the inotify descriptor first.
static bool get_arguments(napi_env env, napi_callback_info call, napi_value args[3], int32_t *descriptor) {
  errno = EINVAL;
  return !napi_get_cb_info(env, call, &(size_t){3}, args, NULL, NULL) && !napi_get_value_int32(env, args[0], descriptor);
}

static napi_value open_instance(napi_env env, napi_callback_info call) {
  (void)call;
  return result_of(env, inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
}

static napi_value add_watch(napi_env env, napi_callback_info call) {
  napi_value args[3];
  int32_t descriptor;
  char *path;
  size_t length;
  uint32_t mask;
  bool is_valid = get_arguments(env, call, args, &descriptor) &&
                  !napi_get_buffer_info(env, args[1], (void **)&path, &length) && length > 0 && !path[length - 1] &&
                  !napi_get_value_uint32(env, args[2], &mask);
  return result_of(env, is_valid ? inotify_add_watch(descriptor, path, mask) : -1);
}

static napi_value remove_watch(napi_env env, napi_callback_info call) {
  napi_value args[3];
  int32_t descriptor, watch;
  bool is_valid = get_arguments(env, call, args, &descriptor) && !napi_get_value_int32(env, args[1], &watch);
  return result_of(env, is_valid ? inotify_rm_watch(descriptor, watch) : -1);
}

// `fs.readSync` would throw when the queue is empty, which costs ten times as much as the call.
static napi_value read_events(napi_env env, napi_callback_info call) {
  napi_value args[3];
  int32_t descriptor;
  void *buffer;
  size_t length;
  bool is_valid = get_arguments(env, call, args, &descriptor) && !napi_get_buffer_info(env, args[1], &buffer, &length);
  return result_of(env, is_valid ? read(descriptor, buffer, length) : -1);
}

NAPI_MODULE_INIT() {
  const napi_property_descriptor functions[] = {
      {.utf8name = "open", .method = open_instance},
      {.utf8name = "addWatch", .method = add_watch},
      {.utf8name = "removeWatch", .method = remove_watch},
      {.utf8name = "read", .method = read_events},
  };
  return napi_define_properties(env, exports, 4, functions) ? NULL : exports;
}
