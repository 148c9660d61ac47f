import type { JSX } from "preact";
import { useRef, useState } from "preact/hooks";
import { Callout, Tag, Text } from "./components.js";
import { daemon } from "./daemon-connection.js";
import { frozen } from "./live-state.js";
import { notificationPermission, requestNotifications } from "./notifications.js";
import { useAction, useStore } from "./store.js";

const FREEZE_TEXTS = {
  freeze: [
    "Freeze all agents",
    "Their calls are refused, and their programs on this host are paused, until an admin thaws them.",
  ],
  thaw: ["Thaw all agents", "Their programs resume, and their calls are accepted again."],
} as const;

function FreezeButton({ isLive }: { isLive: boolean }): JSX.Element {
  const offered = useStore(frozen) ? "thaw" : "freeze";
  // The dialog keeps the operation that it was opened for, even if another admin freezes or thaws meanwhile.
  const [op, setOp] = useState<keyof typeof FREEZE_TEXTS>(offered);
  const [note, setNote] = useState("");
  const dialog = useRef<HTMLDialogElement>(null);
  const action = useAction();
  const [title, effect] = FREEZE_TEXTS[op];
  const close = (): void => dialog.current?.close();
  function open(): void {
    setOp(offered);
    setNote("");
    dialog.current?.showModal();
  }
  const confirm = (): void =>
    action.run(() => daemon.call(op === "thaw" ? { op } : { op, note: note.trim() || undefined }).then(close));
  return (
    <>
      <button type="button" class="quiet" disabled={!isLive} onClick={open}>
        {offered === "thaw" ? "Thaw…" : "Freeze…"}
      </button>
      <dialog ref={dialog} aria-label={title}>
        <h2>{title}?</h2>
        <p class="muted">{effect}</p>
        <input
          type="text"
          aria-label="Why"
          placeholder="Why, for everyone to see (optional)"
          hidden={op === "thaw"}
          maxLength={500}
          value={note}
          onInput={(event) => setNote(event.currentTarget.value)}
        />
        <Callout of={action.error} />
        <div class="actions">
          <button type="button" onClick={close}>
            Cancel
          </button>
          <button type="button" class="primary" disabled={!isLive || action.isBusy} onClick={confirm}>
            {title}
          </button>
        </div>
      </dialog>
    </>
  );
}

export function Account({ isLive }: { isLive: boolean }): JSX.Element {
  const { user, roles, rights } = useStore(daemon.user);
  const permission = useStore(notificationPermission);
  const action = useAction();
  const signOut = (): void => action.run(() => daemon.call({ op: "sign-out" }));
  return (
    <>
      <section class="person" aria-label="Signed in as">
        <Text as="strong" of={user} />
        <span class="tags">
          {roles.map((role) => (
            <Tag key={role}>{role}</Tag>
          ))}
          {roles.length === 0 && <Tag>no role</Tag>}
        </span>
      </section>
      <div class="account">
        <p class={isLive ? "link good" : "link bad"}>{isLive ? "Connected" : "Disconnected"}</p>
        {permission === "default" && (
          <button type="button" class="quiet notify" onClick={() => action.run(requestNotifications)}>
            Turn on notifications
          </button>
        )}
        {rights.includes("administer") && <FreezeButton isLive={isLive} />}
        <button type="button" class="quiet" disabled={!isLive} onClick={signOut}>
          Sign out
        </button>
      </div>
    </>
  );
}
