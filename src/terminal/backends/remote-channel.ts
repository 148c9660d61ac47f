import { advice, NAME } from "../../common/advice.js";
import { GateError } from "../../common/errors.js";
import type { Foreground, LineModes } from "../channel.js";

export const UNSEEN_FOREGROUND: Foreground = {
  activity: "unseen",
  programs: [],
  pids: [],
  images: [],
  background: [],
  wakeups: "",
  root: "background",
};

const SIGNAL_KEYS: Partial<Record<NodeJS.Signals, string>> = { SIGINT: "\x03", SIGQUIT: "\x1c", SIGTSTP: "\x1a" };

/** The base of the SSH and serial channels. Only their bytes are visible: no processes, modes or directory. */
export abstract class RemoteChannel {
  readonly pid: number = 0;

  abstract write(text: string): void;

  async signal(name: NodeJS.Signals): Promise<void> {
    const key = SIGNAL_KEYS[name];
    if (key) return this.write(key);
    throw new GateError("invalid", {
      what: `${name} was not sent.`,
      why: "Over SSH and serial only the signals that have a key can be: INT, QUIT and TSTP.",
      next: advice`Use one of those, run kill in another terminal there, or end it all with ${NAME.close}.`,
    });
  }

  foreground(): Foreground {
    return UNSEEN_FOREGROUND;
  }

  image(): undefined {}

  directory(): undefined {}

  async lineModes(): Promise<LineModes | undefined> {
    return undefined;
  }
}
