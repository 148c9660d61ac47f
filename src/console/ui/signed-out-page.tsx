import type { JSX } from "preact";
import type { SignedOut } from "./daemon-link.js";
import { Icon } from "./parts.js";

const RUN = "Run this in a terminal of your own, and use the page that it opens:";

const TEXTS: Record<SignedOut, [title: string, why: string]> = {
  "no-sign-in": ["Sign in to the console", "This browser has not signed in since the daemon started."],
  "bad-code": ["This link has expired or been used", "A sign-in link works once, within five minutes."],
  ended: ["You are signed out", "This sign-in has been ended, or has expired."],
  unreachable: ["The daemon cannot be reached", "Behind a proxy, check that it passes WebSockets on."],
  insecure: ["The console needs HTTPS here", "Away from loopback, console.url must start with https://."],
  impostor: [
    "Another program answers at this address",
    "It could not prove that it is your daemon, and was told nothing. Close this tab, and do not reload it.",
  ],
};

export function SignedOutPage({ why }: { why: SignedOut }): JSX.Element {
  const [title, text] = TEXTS[why];
  return (
    <main class="signed-out">
      <span class="brand">
        <Icon name="gate" />
        ptygate
      </span>
      <h1>{title}</h1>
      <p>
        {text} {RUN}
      </p>
      <pre>{why === "impostor" ? "ptygate console --reset" : "ptygate console"}</pre>
    </main>
  );
}
