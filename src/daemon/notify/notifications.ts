import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { ApprovalRequest } from "../../approval/approval-request.js";
import { type NotifiedRequest, notificationText } from "../../approval/display/notification.js";
import { messageOf } from "../../common/errors.js";
import { runAsRoot } from "../../common/impersonation.js";
import type { WaitingRequest } from "../../gateway/human/operator-api.js";
import type { DaemonContext } from "../context.js";
import { appleScript, type DesktopPrograms, escapeMarkup, showOnDesktop } from "./desktop.js";
import { SecretDialogs } from "./secret-dialogs.js";
import { postWebhook } from "./webhook.js";

interface NotificationChannel {
  readonly name: string;
  /** A request that is answered sooner than this is never announced. */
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

/** Returns the function to call when the queue has changed. Each request is announced once, with no retries. */
function announcer(
  { name, delayMs, gapMs, send }: NotificationChannel,
  { gateway, logger, signal }: DaemonContext,
): () => void {
  const announced = new WeakSet<ApprovalRequest>();
  const unannounced = (): WaitingRequest[] =>
    gateway.operatorApi.waiting().filter(({ approval }) => !announced.has(approval));
  const pause = (ms: number): Promise<void> => sleep(ms, undefined, { ref: false });
  let isBusy = false;

  async function announce(): Promise<void> {
    isBusy = true;
    for (let [oldest] = unannounced(); oldest && !signal.aborted; [oldest] = unannounced()) {
      await pause(Math.min(Math.max(oldest.approval.createdAt + delayMs - Date.now(), 0), delayMs));
      const due = unannounced().filter(({ approval }) => approval.createdAt + delayMs <= Date.now());
      if (due.length === 0 || signal.aborted) continue;
      for (const { approval } of due) announced.add(approval);
      await send(due).catch((error) => signal.aborted || logger.warn({ fault: messageOf(error) }, `${name} failed`));
      await pause(gapMs);
    }
    isBusy = false;
  }
  return () => void (isBusy || announce());
}

/** Announces pending requests by webhook and on the desktop. No tool call waits for this. */
export function startNotifications(context: DaemonContext, linkTo: (request: string) => string | undefined): void {
  const { gateway, settings, signal } = context;
  const toNotified = ({ approval, asker }: WaitingRequest): NotifiedRequest => ({
    approval,
    mask: asker.mask,
    link: linkTo(approval.id),
  });

  async function toWebhook(requests: readonly WaitingRequest[]): Promise<void> {
    const { webhook } = settings().approval;
    if (webhook === undefined) return;
    const all = requests.map(toNotified);
    await postWebhook(webhook, notificationText(all), all[0]?.link, signal);
  }

  async function toDesktop(requests: readonly WaitingRequest[]): Promise<void> {
    if (!settings().approval.desktop) return;
    const text = notificationText(requests.map(toNotified));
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

  const dialogs = new SecretDialogs(context);
  const listeners = [
    () => dialogs.update(),
    announcer({ name: "the webhook", delayMs: 0, gapMs: 3000, send: toWebhook }, context),
    announcer({ name: "a desktop notice", delayMs: 2000, gapMs: 5000, send: toDesktop }, context),
  ];
  // Deferred, so that the agent gets its result first, and an error here does not fail its call.
  gateway.operatorApi.onChange(() => {
    for (const listener of listeners) runAsRoot(() => setImmediate(listener));
  });
}
