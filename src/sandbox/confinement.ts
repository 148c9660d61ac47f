import type { PathZones } from "./zones.js";

export type SandboxBackend = { readonly kind: "bubblewrap"; readonly file: string } | { readonly kind: "landlock" };

/** What the kernel is to hold for one terminal. */
export interface Confinement {
  readonly sandbox: SandboxBackend;
  readonly zones: PathZones;
  /** The folder that holds its scratch. */
  readonly scratch?: string;
  readonly hasNetwork: boolean;
  /** Its programs may make user namespaces, as Chromium's own sandbox does. */
  readonly mayNest: boolean;
  readonly processes?: number;
  readonly memoryMb?: number;
  /** Variables that make ordinary programs work inside. */
  readonly env: Readonly<Record<string, string>>;
  /** What the policy asks for and this sandbox does not hold, in words. */
  readonly gaps: readonly string[];
}
