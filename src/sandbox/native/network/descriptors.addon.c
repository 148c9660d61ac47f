// A Node addon for the egress proxy, since Node can receive a descriptor only from another Node process, and cannot
// duplicate one. src/network/proxy/descriptors.ts is its one user.
#define _GNU_SOURCE
#define NAPI_VERSION 8
#include <fcntl.h>
#include <node_api.h>
#include <string.h>
#include <sys/socket.h>

static int32_t argument_of(napi_env env, napi_callback_info call) {
  napi_value argument;
  int32_t fd;
  return napi_get_cb_info(env, call, &(size_t){1}, &argument, NULL, NULL) || napi_get_value_int32(env, argument, &fd) ? -1 : fd;
}

static napi_value result_of(napi_env env, int32_t fd) {
  napi_value result;
  return napi_create_int32(env, fd, &result) ? NULL : result;
}

static napi_value duplicate(napi_env env, napi_callback_info call) {
  return result_of(env, fcntl(argument_of(env, call), F_DUPFD_CLOEXEC, 0));
}

static napi_value receive(napi_env env, napi_callback_info call) {
  int32_t fd = -1;
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
  struct iovec byte = {&(char){0}, 1};
  struct msghdr message = {.msg_iov = &byte, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  struct cmsghdr *header = CMSG_FIRSTHDR(&message);
  if (recvmsg(argument_of(env, call), &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) == 1 && header->cmsg_type == SCM_RIGHTS) {
    memcpy(&fd, CMSG_DATA(header), sizeof fd);
  }
  return result_of(env, fd);
}

NAPI_MODULE_INIT() {
  const napi_property_descriptor functions[] = {
      {.utf8name = "receive", .method = receive},
      {.utf8name = "duplicate", .method = duplicate},
  };
  return napi_define_properties(env, exports, 2, functions) ? NULL : exports;
}
