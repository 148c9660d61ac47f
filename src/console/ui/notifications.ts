// Shows pending requests in the tab's title and icon and, once permitted, in a desktop notification.
import { printable } from "../../common/text/printable.js";
import { GATE_PATH } from "./components.js";
import { daemon } from "./daemon-connection.js";
import { cards, waitingIds } from "./live-state.js";
import { navigate } from "./router.js";
import { Store } from "./store.js";

export const notificationPermission = new Store("Notification" in window ? Notification.permission : "denied");

export const requestNotifications = async (): Promise<void> =>
  notificationPermission.set(await Notification.requestPermission());

function showInTab(): void {
  const isLive = daemon.state.value === "live";
  const count = isLive ? (waitingIds.value?.length ?? 0) : 0;
  document.title = count > 0 ? `(${count}) ptygate` : isLive ? "ptygate" : "ptygate (not connected)";
  const colour = count > 0 ? "#d97706" : isLive ? "#0f766e" : "#6b7280";
  const icon = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24"><rect width="24" height="24" rx="6" fill="${colour}"/><path d="${GATE_PATH}" fill="none" stroke="#fff" stroke-width="2" stroke-linecap="round" stroke-linejoin="round"/></svg>`;
  document.querySelector("link[rel=icon]")?.setAttribute("href", `data:image/svg+xml,${encodeURIComponent(icon)}`);
}

const notified = new Map<string, Notification | undefined>();

/** A notification may show on a locked screen, so it names the agent and not the command. */
function notification(id: string, principal: string): Notification | undefined {
  if (notificationPermission.value !== "granted" || document.hasFocus()) return undefined;
  try {
    const notice = new Notification("A request waits for you", { body: `From ${printable(principal)}`, tag: id });
    notice.onclick = () => {
      window.focus();
      navigate(`/requests/${id}`);
    };
    return notice;
  } catch {
    // Phones show notifications only through a service worker, which the console does not have.
    return undefined;
  }
}

function notify(): void {
  for (const { request, closedAt } of cards.value) {
    const { id, principal } = request;
    if (closedAt !== undefined) {
      notified.get(id)?.close();
      notified.delete(id);
    } else if (!notified.has(id)) notified.set(id, notification(id, principal));
  }
}

export function startNotifications(): void {
  waitingIds.subscribe(showInTab);
  daemon.state.subscribe(showInTab);
  cards.subscribe(notify);
}
