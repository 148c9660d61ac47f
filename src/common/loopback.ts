import { isIPv4 } from "node:net";

/** Takes a URL's hostname. Any other name could resolve to any address. */
export const isLoopback = (hostname: string): boolean =>
  ["localhost", "[::1]"].includes(hostname) || (isIPv4(hostname) && hostname.startsWith("127."));
