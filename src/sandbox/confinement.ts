import type { PathZones } from "./zones.js";

export type SandboxBackend = (
  | { readonly kind: "bubblewrap"; readonly file: string }
  | { readonly kind: "landlock" }
) & {
  /** Why the network gate does not work in it. */
  readonly networkError?: string;
};

/** What the kernel enforces for one terminal. It is stored with a persistent terminal. */
export interface Confinement {
  readonly sandbox: SandboxBackend;
  readonly zones: PathZones;
  /** When the disk was read for `zones`, in ms since the epoch. */
  readonly compiledAt?: number;
  /** The host directory that contains its /tmp, /var/tmp and /dev/shm. */
  readonly scratch?: string;
  /** It shares the host's network namespace. */
  readonly hasNetwork: boolean;
  /** Its TCP connections are judged. In the host's namespace, UDP can still leave. */
  readonly isNetworkGated?: boolean;
  /** Its programs may make user namespaces, as Chromium's own sandbox does. */
  readonly mayNest: boolean;
  readonly processes?: number;
  readonly memoryMb?: number;
  /** Environment variables that ordinary programs need in order to work in the sandbox. */
  readonly env: Readonly<Record<string, string>>;
  /** Descriptions of what the policy asks for and this sandbox cannot enforce. */
  readonly gaps: readonly string[];
}
