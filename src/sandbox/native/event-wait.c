// In a virtual machine, waking a halted CPU takes longer than the rest of an exec's trip through the gate. So while a
// CPU is free, the supervisor busy-polls for the few events that it expects next.
#include "supervisor.h"
#include <time.h>

#define BUSY_POLL_US 1000

static int64_t busy_poll_until_us;

static int64_t now_us(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

int64_t now_ms(void) { return now_us() / 1000; }

// Of two timeouts, where -1 is none.
int sooner(int one_ms, int other_ms) { return one_ms < 0 || (other_ms >= 0 && other_ms < one_ms) ? other_ms : one_ms; }

void expect_event(void) { busy_poll_until_us = now_us() + BUSY_POLL_US; }

// Whether every runnable task, this one included, has a CPU.
static bool has_idle_cpu(void) {
  static int load = -1, cpus;
  cpu_set_t allowed;
  if (load < 0) {
    load = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
    cpus = sched_getaffinity(0, sizeof allowed, &allowed) ? 1 : CPU_COUNT(&allowed);
  }
  char text[64] = {0};
  int runnable;
  return cpus > 1 && pread(load, text, sizeof text - 1, 0) > 0 && sscanf(text, "%*s %*s %*s %d", &runnable) == 1 &&
         runnable <= cpus;
}

int await_events(struct pollfd *sources, int count, int timeout_ms) {
  while (now_us() < busy_poll_until_us && has_idle_cpu()) {
    int ready = poll(sources, (nfds_t)count, 0);
    if (ready) return ready;
    sched_yield();
  }
  return poll(sources, (nfds_t)count, timeout_ms);
}
