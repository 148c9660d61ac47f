// A terminal in a tmux pane outlives the daemon. While there is none, each exec waits for the next.
#include "supervisor.h"
#include <sys/stat.h>

#define LOOK_MS 1000

bool is_lasting(void) {
  static int known = -1;
  if (known < 0) known = plan_item(TAG_LASTING) != NULL;
  return known;
}

// The supervisor stays in the folder of its socket. Once that is deleted, no daemon can come.
bool is_forsaken(void) {
  struct stat folder;
  return stat(".", &folder) || folder.st_nlink == 0;
}

// tmux drops what it has not passed on of a pane that ends. So the exit code is printed, and the daemon ends the pane.
void linger(int exit_code) {
  char **around = plan_list(TAG_LASTING);
  dprintf(STDOUT_FILENO, "%s%d%s", around[0], exit_code, around[1]);
  while (!is_forsaken() && poll(&(struct pollfd){STDIN_FILENO, 0, 0}, 1, LOOK_MS) == 0) continue;
}
