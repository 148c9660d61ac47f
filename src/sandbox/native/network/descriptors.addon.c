// A Node addon for the egress proxy, since Node can receive a descriptor only from another Node process.
// src/network/proxy/supervisor-link.ts is its one user.
#define _GNU_SOURCE
#define NAPI_VERSION 8
#include <node_api.h>
#include <string.h>
#include <sys/socket.h>

// Returns the next descriptor that was sent over a Unix socket, or -1. It does not wait.
static napi_value receive(napi_env env, napi_callback_info call) {
  napi_value argument, result;
  int32_t socket, fd = -1;
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
  struct iovec byte = {&(char){0}, 1};
  struct msghdr message = {.msg_iov = &byte, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  struct cmsghdr *header = CMSG_FIRSTHDR(&message);
  if (!napi_get_cb_info(env, call, &(size_t){1}, &argument, NULL, NULL) && !napi_get_value_int32(env, argument, &socket) &&
      recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) == 1 && header->cmsg_type == SCM_RIGHTS) {
    memcpy(&fd, CMSG_DATA(header), sizeof fd);
  }
  return napi_create_int32(env, fd, &result) ? NULL : result;
}

NAPI_MODULE_INIT() {
  const napi_property_descriptor functions[] = {{.utf8name = "receive", .method = receive}};
  return napi_define_properties(env, exports, 1, functions) ? NULL : exports;
}
