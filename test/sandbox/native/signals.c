// Each scenario execs while a handler without SA_RESTART is flooded with signals. Prints the failures of each.
// ROUNDS comes from the command line of the compiler.

static volatile sig_atomic_t caught;
static void count(int signal) { caught++; }

// At 10 microseconds, signals come faster than a tracer can pass them on.
static void start_timer(int signal, long microseconds) {
  timer_t timer;
  struct timespec interval = {0, microseconds * 1000};
  sigaction(signal, &(struct sigaction){.sa_handler = count}, NULL);
  timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = signal}, &timer);
  timer_settime(timer, 0, &(struct itimerspec){interval, interval}, NULL);
}

static char *self, *check[] = {"signals", "check", NULL};

// Each scenario starts with SIGUSR2 blocked and nothing else, and must keep it so.
static int has_wrong_mask(void) {
  sigset_t mask;
  sigprocmask(SIG_BLOCK, NULL, &mask);
  return !sigismember(&mask, SIGUSR2) || sigismember(&mask, SIGTERM);
}

static int failed(pid_t child) {
  int status;
  while (waitpid(child, &status, 0) < 0) continue;
  return status != 0;
}

static int misses(void) {
  int wrong = 0;
  for (int round = 0; round < ROUNDS; round++) {
    wrong += execv("/absent", check) && errno != ENOENT;
    wrong += execveat(AT_FDCWD, "/dev/null", check, environ, 0) && errno != EACCES;
    wrong += execvp("absent", check) && errno != ENOENT;
    wrong += sigaction(SIGHUP, &(struct sigaction){.sa_handler = SIG_IGN}, NULL) != 0;
  }
  return wrong + has_wrong_mask();
}

static int with_timer(void) {
  start_timer(SIGALRM, 100);
  return misses();
}

static int after_fork(void) {
  sigaction(SIGWINCH, &(struct sigaction){.sa_handler = count}, NULL);
  pid_t child = fork();
  if (!child) _exit(misses() != 0);
  int status;
  while (!waitpid(child, &status, WNOHANG)) kill(child, SIGWINCH);
  return status != 0;
}

static pthread_barrier_t armed;
static void *miss_in_thread(void *wrong) {
  pthread_barrier_wait(&armed);
  *(int *)wrong = misses();
}

// The thread is older than the handler, and is the only one to take the signal.
static int in_thread(void) {
  pthread_t thread;
  int wrong;
  pthread_barrier_init(&armed, NULL, 2);
  pthread_create(&thread, NULL, miss_in_thread, &wrong);
  sighold(SIGRTMIN);
  start_timer(SIGRTMIN, 50);
  pthread_barrier_wait(&armed);
  pthread_join(thread, NULL);
  return wrong;
}

static void *exec_self(void *unused) { _exit(execv(self, check)); }

static int real_execs(void) {
  int wrong = 0;
  for (int round = 0; round < ROUNDS / 4; round++) {
    pid_t child = fork();
    if (!child) {
      start_timer(SIGWINCH, 10);
      if (round % 3 == 0) exec_self(NULL);
      if (round % 3 == 1) _exit(fexecve(open(self, O_RDONLY), check, environ));
      pthread_create(&(pthread_t){0}, NULL, exec_self, NULL);
      for (sighold(SIGWINCH);;) pause();
    }
    wrong += failed(child);
  }
  return wrong;
}

// It also computes and forks, and its handler still runs.
static int in_flood(void) {
  int wrong = 0;
  start_timer(SIGWINCH, 10);
  for (volatile int step = 0; step < 1000000 || caught < 100; step++) continue;
  for (int round = 0; round < ROUNDS / 4; round++) {
    pid_t child = round % 2 ? fork() : vfork();
    if (!child) exec_self(NULL);
    wrong += failed(child);
  }
  return wrong + misses();
}

// Signals that a program causes itself are never late, and its own calls are still interrupted.
static int on_time(void) {
  int wrong = 0, ends[2];
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count}, NULL);
  sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = count}, NULL);
  for (int round = 1; round <= ROUNDS; round++) wrong += raise(SIGUSR1) || caught != round;
  sighold(SIGRTMIN);
  for (int round = 0; round < ROUNDS; round++) raise(SIGRTMIN);
  sigrelse(SIGRTMIN);
  wrong += caught != 2 * ROUNDS;
  pipe(ends);
  start_timer(SIGALRM, 200);
  for (int round = 0; round < ROUNDS; round++) wrong += read(ends[0], &round, 1) != -1 || errno != EINTR;
  return wrong;
}

// The reader is slow, and sends signals that the writer ignores. Only one that it handles may cut the write short.
static int write_under(int signal) {
  static char sent[1 << 19], received[sizeof sent];
  int ends[2];
  for (size_t at = 0; at < sizeof sent; at++) sent[at] = at % 251;
  pipe(ends);
  pid_t reader = fork();
  if (!reader) {
    close(ends[1]);
    size_t total = 0;
    for (ssize_t length; (length = read(ends[0], received + total, 8192)) > 0; total += length) kill(getppid(), signal);
    _exit(total != sizeof sent || memcmp(sent, received, total));
  }
  ssize_t written = write(ends[1], sent, sizeof sent);
  close(ends[1]);
  return failed(reader) + (written != sizeof sent);
}

static int whole_writes(void) {
  sigaction(SIGTERM, &(struct sigaction){.sa_handler = count}, NULL);
  signal(SIGHUP, SIG_IGN);
  return write_under(SIGCHLD) + write_under(SIGWINCH) + write_under(SIGHUP) + (write_under(SIGTERM) != 2);
}

// A scenario's count is returned as its exit code, since its signals would interrupt its own output.
static void try(const char *name, int scenario(void)) {
  int status;
  if (!fork()) {
    int wrong = scenario();
    _exit(wrong < 255 ? wrong : 255);
  }
  wait(&status);
  dprintf(1, "%s %d\n", name, WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status));
}

int main(int argc, char **argv) {
  if (argc > 1) return has_wrong_mask();
  self = argv[0];
  sighold(SIGUSR2);
  try("with_timer", with_timer);
  try("after_fork", after_fork);
  try("in_thread", in_thread);
  try("real_execs", real_execs);
  try("in_flood", in_flood);
  try("on_time", on_time);
#if defined(__x86_64__)
  try("whole_writes", whole_writes);
#endif
}
