import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { Icon } from "./components.js";
import { daemon, type SignedOutReason } from "./daemon-connection.js";
import { useAction } from "./store.js";

const RUN = "Run this in a terminal of your own, and use the page that it opens:";

const TEXTS: Record<SignedOutReason, [title: string, why: string]> = {
  "no-sign-in": ["Sign in to the console", "This browser has not signed in since the daemon started."],
  "bad-code": ["This link has expired or been used", "A sign-in link works once, within five minutes."],
  "bad-token": ["This token signs nobody in", "It is mistyped, has expired, or has been revoked."],
  "agent-token": ["This is an agent's token", "The console needs the token of an approver, an auditor or an admin."],
  "old-page": [
    "This page is from an earlier daemon",
    "Your token was not sent. Once you know that the daemon runs, reload this page.",
  ],
  ended: ["You are signed out", "This sign-in has been ended, or has expired."],
  unreachable: ["The daemon cannot be reached", "Behind a proxy, check that it passes WebSockets on."],
  insecure: ["The console needs HTTPS here", "Away from loopback, console.url must start with https://."],
  impostor: [
    "Another program answers at this address",
    "It could not prove that it is your daemon, and was sent no credential. Close this tab, and do not reload it.",
  ],
};

const NO_TOKEN: readonly SignedOutReason[] = ["impostor", "insecure", "old-page"];

function TokenForm(): JSX.Element {
  const [token, setToken] = useState("");
  const action = useAction();
  const isDisabled = action.isBusy || token.trim() === "";
  function signIn(): void {
    if (isDisabled) return;
    setToken("");
    action.run(() => daemon.signInWith(token.trim()));
  }
  return (
    <>
      <p>Or give the token that this host's operator made for you:</p>
      <div class="answer">
        <input
          type="password"
          aria-label="Token"
          autocomplete="off"
          maxLength={200}
          value={token}
          onInput={(event) => setToken(event.currentTarget.value)}
          onKeyDown={(event) => event.key === "Enter" && signIn()}
        />
        <button type="button" class="primary" disabled={isDisabled} onClick={signIn}>
          Sign in
        </button>
      </div>
    </>
  );
}

export function SignedOutPage({ why }: { why: SignedOutReason }): JSX.Element {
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
      {!NO_TOKEN.includes(why) && <TokenForm />}
    </main>
  );
}
