/** Long work that yields wherever it may be interrupted, so that it can run at once or in the background. */
export type Task<Result = void> = Generator<void, Result, void>;

export function finish<Result>(task: Task<Result>): Result {
  for (;;) {
    const step = task.next();
    if (step.done) return step.value;
  }
}

/** Returns whether the task is done. */
export function runFor(ms: number, task: Task): boolean {
  const deadline = performance.now() + ms;
  do if (task.next().done) return true;
  while (performance.now() < deadline);
  return false;
}

/** The longest that a request waits for background work. */
const SLICE_MS = 1;

/** Runs tasks one after the other, between requests. */
export class Background {
  /** By name, so that a task which is already waiting is not added again. */
  readonly #tasks = new Map<string, Task>();
  #isScheduled = false;

  constructor(private readonly afterSlice: (error?: unknown) => void) {}

  /** With `isUrgent`, the others wait for it. */
  add(name: string, task: Task, isUrgent = false): void {
    const others = isUrgent ? [...this.#tasks] : [];
    for (const [other] of others) if (other !== name) this.#tasks.delete(other);
    if (!this.#tasks.has(name)) this.#tasks.set(name, task);
    for (const [other, waiting] of others) this.#tasks.set(other, waiting);
    this.#schedule();
  }

  /** Completes a task now, if it is waiting. */
  finish(name: string): void {
    const task = this.#tasks.get(name);
    this.#tasks.delete(name);
    if (task) finish(task);
  }

  #schedule(): void {
    if (this.#isScheduled || this.#tasks.size === 0) return;
    this.#isScheduled = true;
    setImmediate(() => {
      this.#isScheduled = false;
      this.#runSlice();
      this.#schedule();
    });
  }

  #runSlice(): void {
    const [[name, task] = []] = this.#tasks;
    if (!name || !task) return;
    try {
      if (runFor(SLICE_MS, task)) this.#tasks.delete(name);
      this.afterSlice();
    } catch (error) {
      this.#tasks.delete(name);
      this.afterSlice(error);
    }
  }
}
