// A persistent terminal, in a tmux pane, outlives the daemon. While no daemon runs, each exec waits for the next one.
#include "supervisor.h"

#define POLL_MS 1000

bool is_persistent(void) {
  static int cached = -1;
  if (cached < 0) cached = plan_item(TAG_PERSISTENT) != NULL;
  return cached;
}

// The supervisor's working directory contains its socket. Once that is deleted, no daemon can listen there again.
bool is_socket_directory_deleted(void) {
  struct stat directory;
  return stat(".", &directory) || directory.st_nlink == 0;
}

// tmux discards the unsent output of a pane that exits. So the exit code is printed, and the daemon kills the pane.
void print_exit_and_wait(int exit_code) {
  char **exit_mark = plan_list(TAG_PERSISTENT);
  dprintf(STDOUT_FILENO, "%s%d%s", exit_mark[0], exit_code, exit_mark[1]);
  while (!is_socket_directory_deleted() && poll(&(struct pollfd){STDIN_FILENO, 0, 0}, 1, POLL_MS) == 0) continue;
}
