import type { JSX } from "preact";
import type { Problem } from "../../common/problem.js";
import { Text } from "./components.js";
import { daemon } from "./daemon-connection.js";
import { Store, useStore } from "./store.js";

const problems = new Store<readonly Problem[]>([]);

daemon.listen((message) => {
  if (!(message instanceof Uint8Array) && message.event === "problems") problems.set(message.problems);
});

/** Banners lie over the page, so only the first few are shown. `ptygate status` lists them all. */
const MAX_SHOWN = 2;

export function ProblemBanners(): JSX.Element {
  const shown = useStore(problems).slice(0, MAX_SHOWN);
  return (
    <>
      {shown.map(({ status, detail }, index) => (
        <p key={index} class={status === "failed" ? "banner bad" : "banner warn"} role="alert">
          <Text of={detail} />
        </p>
      ))}
    </>
  );
}
