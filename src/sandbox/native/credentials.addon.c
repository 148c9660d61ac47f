// A Node addon for the service: changes the ids of the calling thread alone, by raw system calls, since the C library
// would change those of every thread. src/common/impersonation.ts is its one user.
#define _GNU_SOURCE
#define NAPI_VERSION 8
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <node_api.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NOBODY 65534
// The real uid during impersonation. With the user's uid, the user could signal the service. With root's, the service
// could be tricked into signalling root's processes. No account may have this uid.
#define NEUTRAL 65530
#define SYS_FACCESSAT2 439
#define EXIT_CANNOT_DROP 126

static _Thread_local bool is_impersonating;

static bool set_ids(uid_t real, uid_t uid, gid_t gid, uid_t saved, size_t count, const gid_t *groups) {
  gid_t real_group = real == uid ? gid : real;
  // The saved uid stays 0, so that the thread can become root again.
  return !syscall(SYS_setresuid, 0, 0, 0) && !syscall(SYS_setgroups, count, groups) &&
         !syscall(SYS_setresgid, real_group, gid, real_group) && !syscall(SYS_setresuid, real, uid, saved);
}

// A child drops to its user permanently. One forked outside impersonation becomes nobody, so no bug starts it as root.
static void drop_in_child(void) {
  uid_t uid = geteuid();
  gid_t gid = getegid();
  bool is_dropped = is_impersonating ? !syscall(SYS_setresgid, gid, gid, gid) && !syscall(SYS_setresuid, uid, uid, uid)
                                     : set_ids(NOBODY, NOBODY, NOBODY, NOBODY, 0, NULL);
  if (!is_dropped) _exit(EXIT_CANNOT_DROP);
}

// Aborts on failure, since it is not safe to continue with partly changed ids.
static napi_value require(bool is_done) {
  if (!is_done) napi_fatal_error("ptygate", NAPI_AUTO_LENGTH, strerror(errno), NAPI_AUTO_LENGTH);
  return NULL;
}

static napi_value become(napi_env env, napi_callback_info call) {
  napi_value args[3];
  uint32_t uid, gid;
  napi_typedarray_type type;
  size_t count;
  void *groups;
  errno = EINVAL;
  require(!napi_get_cb_info(env, call, &(size_t){3}, args, NULL, NULL) && !napi_get_value_uint32(env, args[0], &uid) &&
          !napi_get_value_uint32(env, args[1], &gid) && uid != UINT32_MAX && gid != UINT32_MAX &&
          !napi_get_typedarray_info(env, args[2], &type, &count, &groups, NULL, NULL) && type == napi_uint32_array);
  is_impersonating = true;
  return require(set_ids(uid == 0 ? 0 : NEUTRAL, uid, gid, 0, count, groups));
}

static napi_value become_service(napi_env env, napi_callback_info call) {
  (void)env, (void)call;
  is_impersonating = false;
  return require(set_ids(0, 0, 0, 0, 0, NULL));
}

static napi_value may_access(napi_env env, napi_callback_info call) {
  napi_value args[2], result;
  char path[PATH_MAX + 8];
  size_t length;
  int32_t mode;
  bool is_granted = !napi_get_cb_info(env, call, &(size_t){2}, args, NULL, NULL) &&
                    !napi_get_value_string_utf8(env, args[0], path, sizeof path, &length) && strlen(path) == length &&
                    !napi_get_value_int32(env, args[1], &mode) &&
                    !syscall(SYS_FACCESSAT2, AT_FDCWD, path, mode, AT_EACCESS);
  return napi_get_boolean(env, is_granted, &result) ? NULL : result;
}

static napi_value peer_user(napi_env env, napi_callback_info call) {
  napi_value argument, result;
  int32_t descriptor;
  struct ucred peer;
  bool is_known = !napi_get_cb_info(env, call, &(size_t){1}, &argument, NULL, NULL) &&
                  !napi_get_value_int32(env, argument, &descriptor) &&
                  !getsockopt(descriptor, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) &&
                  !napi_create_uint32(env, peer.uid, &result);
  return is_known ? result : NULL;
}

NAPI_MODULE_INIT() {
  const napi_property_descriptor functions[] = {
      {.utf8name = "become", .method = become},
      {.utf8name = "becomeService", .method = become_service},
      {.utf8name = "mayAccess", .method = may_access},
      {.utf8name = "peerUser", .method = peer_user},
  };
  require(!pthread_atfork(NULL, NULL, drop_in_child) && !napi_define_properties(env, exports, 4, functions));
  return exports;
}
