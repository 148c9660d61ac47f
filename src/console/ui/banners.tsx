import type { JSX } from "preact";
import { Text } from "./components.js";
import { daemon } from "./daemon-connection.js";
import { formatTime } from "./format.js";
import { frozen, problems } from "./live-state.js";
import { useStore } from "./store.js";

/** Banners cover part of the page, so only the first few problems are shown. `ptygate status` lists them all. */
const MAX_PROBLEMS = 2;

export function Banners({ isLive }: { isLive: boolean }): JSX.Element {
  const freeze = useStore(frozen);
  const shownProblems = useStore(problems).slice(0, MAX_PROBLEMS);
  return (
    <div class="banners">
      {freeze && (
        <p class="banner info" role="alert">
          <strong>All agents are frozen,</strong>{" "}
          <Text of={`by ${freeze.by} since ${formatTime(freeze.since)}${freeze.note ? `: ${freeze.note}` : "."}`} />
        </p>
      )}
      {shownProblems.map(({ status, detail }, index) => (
        <p key={index} class={status === "failed" ? "banner bad" : "banner warn"} role="alert">
          <Text of={detail} />
        </p>
      ))}
      {!isLive && (
        <p class="banner bad" role="alert">
          <strong>The daemon cannot be reached,</strong> so what you see may be out of date. This page reconnects by
          itself. Do not reload it: run <code>ptygate console</code> instead.
        </p>
      )}
      {isLive && daemon.version !== daemon.firstVersion && (
        <p class="banner warn" role="status">
          The daemon is now of another release. Reload this page.
        </p>
      )}
    </div>
  );
}
