import type { ComponentChildren, JSX } from "preact";
import { Store } from "./store.js";

const currentUrl = (): URL => new URL(location.href);

export const route = new Store(currentUrl());
addEventListener("popstate", () => route.set(currentUrl()));

/** Navigates without a page load, which would lose the page key that survives a restart of the daemon. */
export function navigate(to: string): void {
  history.pushState(null, "", to);
  route.set(currentUrl());
  scrollTo(0, 0);
  document.querySelector("main")?.focus({ preventScroll: true });
}

interface LinkProps {
  readonly to: string;
  readonly class?: string;
  readonly isCurrent?: boolean;
  readonly children: ComponentChildren;
}

export function Link({ to, isCurrent, ...rest }: LinkProps): JSX.Element {
  const follow = (event: MouseEvent): void => {
    if (event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    navigate(to);
  };
  return <a href={to} aria-current={isCurrent ? "page" : undefined} onClick={follow} {...rest} />;
}
