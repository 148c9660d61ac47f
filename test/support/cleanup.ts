// What a test starts is undone when that test ends, also among concurrent tests. What is `shared` lasts for its file.
import { AsyncLocalStorage } from "node:async_hooks";

const testCleanups = new AsyncLocalStorage();
const fileCleanups = [];

/** Registers with the running test. In `beforeAll` or `shared` it registers with the file. */
export const onCleanup = (cleanup) => void (testCleanups.getStore() ?? fileCleanups).push(cleanup);

/** Makes a getter for a fixture that a file's tests share. It is created on first use, so a filtered run pays for no other. */
export function shared(create) {
  let made;
  return () => {
    made ??= testCleanups.run(fileCleanups, () => {
      onCleanup(() => {
        made = undefined;
      });
      return { value: create() };
    });
    return made.value;
  };
}

async function runInReverse(cleanups) {
  const errors = [];
  while (cleanups.length > 0) {
    try {
      await cleanups.pop()();
    } catch (error) {
      errors.push(error);
    }
  }
  if (errors.length > 0) throw errors[0];
}

export function withCleanups(runTest) {
  const cleanups = [];
  return testCleanups.run(cleanups, () => runTest().finally(() => runInReverse(cleanups)));
}

export const cleanUpFile = () => runInReverse(fileCleanups);
