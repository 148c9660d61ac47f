import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import type { Approval } from "../../approval/approval.js";
import { type NotifiedRequest, notificationText } from "../../approval/display/notification.js";
import { messageOf } from "../../common/errors.js";
import { runAsRoot } from "../../common/impersonation.js";
import type { Gateway } from "../../gateway/gateway.js";
import type { WaitingRequest } from "../../gateway/human/operator-api.js";
import type { Settings } from "../../policy/policy.js";
import { appleScript, type DesktopPrograms, escapeMarkup, showOnDesktop } from "./desktop.js";
import { SecretDialogs } from "./secret-dialogs.js";
import { postWebhook } from "./webhook.js";

export interface NoticeParts {
  readonly gateway: Gateway;
  readonly settings: () => Settings;
  readonly logger: Logger;
  readonly linkTo: (request: string) => string | undefined;
  /** Aborted when the daemon stops. */
  readonly signal: AbortSignal;
}

interface NotificationChannel {
  readonly name: string;
  /** A request that is answered sooner than this is never mentioned. */
  readonly delayMs: number;
  /** The pause after each message. What arrives meanwhile goes into the next. */
  readonly gapMs: number;
  send(requests: readonly WaitingRequest[]): Promise<void>;
}

const NOTIFIERS: DesktopPrograms = {
  "notify-send": (text) => ["--app-name=ptygate", "--", "ptygate", escapeMarkup(text)],
  osascript: (text) => appleScript('display notification (item 1 of argv) with title "ptygate"', `Agent ${text}`),
};

const NOTIFIER_TIMEOUT_MS = 5000;

/** Returns the function to call when the queue has changed. Each request is mentioned once, and nothing is retried. */
function announcer(
  { name, delayMs, gapMs, send }: NotificationChannel,
  { gateway, logger, signal }: NoticeParts,
): () => void {
  const told = new WeakSet<Approval>();
  const untold = (): WaitingRequest[] => gateway.operatorApi.waiting().filter(({ approval }) => !told.has(approval));
  const pause = (ms: number): Promise<void> => sleep(ms, undefined, { ref: false });
  let isBusy = false;

  async function announce(): Promise<void> {
    isBusy = true;
    for (let [oldest] = untold(); oldest && !signal.aborted; [oldest] = untold()) {
      await pause(Math.min(Math.max(oldest.approval.createdAt + delayMs - Date.now(), 0), delayMs));
      const due = untold().filter(({ approval }) => approval.createdAt + delayMs <= Date.now());
      if (due.length === 0 || signal.aborted) continue;
      for (const { approval } of due) told.add(approval);
      await send(due).catch((error) => signal.aborted || logger.warn({ fault: messageOf(error) }, `${name} failed`));
      await pause(gapMs);
    }
    isBusy = false;
  }
  return () => void (isBusy || announce());
}

/** Tells a human who is looking elsewhere that a request waits. No call waits for any of it. */
export function startNotifications(parts: NoticeParts): void {
  const { gateway, settings, linkTo, signal } = parts;
  const noticed = ({ approval, asker }: WaitingRequest): NotifiedRequest => ({
    approval,
    mask: asker.mask,
    link: linkTo(approval.id),
  });

  async function toWebhook(requests: readonly WaitingRequest[]): Promise<void> {
    const { webhook } = settings().approval;
    if (webhook === undefined) return;
    const all = requests.map(noticed);
    await postWebhook(webhook, notificationText(all), all[0]?.link, signal);
  }

  async function toDesktop(requests: readonly WaitingRequest[]): Promise<void> {
    if (!settings().approval.desktop) return;
    const text = notificationText(requests.map(noticed));
    const stop = AbortSignal.any([signal, AbortSignal.timeout(NOTIFIER_TIMEOUT_MS)]);
    for (const asker of new Set(requests.map((request) => request.asker))) {
      const notifier = showOnDesktop(asker, gateway.terminals.confiner, NOTIFIERS, text, stop);
      if (!notifier) continue;
      notifier.stdout?.resume();
      const [code] = await once(notifier, "exit");
      if (code === 0) return;
      throw new Error(`${notifier.spawnfile} exited with ${code}.`);
    }
  }

  const dialogs = new SecretDialogs(parts);
  const listeners = [
    () => dialogs.update(),
    announcer({ name: "the webhook", delayMs: 0, gapMs: 3000, send: toWebhook }, parts),
    announcer({ name: "a desktop notice", delayMs: 2000, gapMs: 5000, send: toDesktop }, parts),
  ];
  // Later, so that the agent has its result first, and a fault here is no fault of its call.
  gateway.operatorApi.onChange(() => {
    for (const listener of listeners) runAsRoot(() => setImmediate(listener));
  });
}
