#include "supervisor.h"

struct buffer plan;

// The values of the items with this tag, in order and NULL-terminated.
char **plan_list(enum tag tag) {
  struct buffer list = {0};
  for (char *item = plan.bytes; item < plan.bytes + plan.length; item += strlen(item) + 1) {
    char *value = item + 1;
    if (*item == (char)tag) add_bytes(&list, &value, sizeof value);
  }
  char *end = NULL;
  add_bytes(&list, &end, sizeof end);
  return (char **)list.bytes;
}

const char *plan_item(enum tag tag) {
  char **list = plan_list(tag);
  const char *first = list[0];
  free(list);
  return first;
}

static bool is_mount(const char *value) {
  for (int number = 0; number < 2; number++) {
    size_t digits = strspn(value, "0123456789");
    if (digits == 0 || value[digits] != ' ') return false;
    value += digits + 1;
  }
  return *value == '/';
}

// An unknown item makes the plan invalid: it might be a restriction from a daemon of another version.
bool plan_is_valid(void) {
  if (plan.length == 0 || plan.bytes[plan.length - 1] != '\0') return false;
  int exit_marks = 0;
  for (char *item = plan.bytes; item < plan.bytes + plan.length; item += strlen(item) + 1) {
    if (!*item || !strchr(TAGS, *item) || (*item == TAG_MOUNT && !is_mount(item + 1))) return false;
    exit_marks += *item == TAG_PERSISTENT;
  }
  return (exit_marks == 0 || exit_marks == 2) && plan_item(TAG_ARGUMENT) && plan_item(TAG_DIRECTORY);
}
