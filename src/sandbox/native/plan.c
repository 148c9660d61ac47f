#include "supervisor.h"

struct buffer plan;

// The items with this tag, without it, in order and ended by NULL.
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
