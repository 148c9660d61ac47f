import { isIPv4 } from "node:net";

/** For a host as a URL has it. Any other name may lead anywhere. */
export const isLoopback = (hostname: string): boolean =>
  ["localhost", "[::1]"].includes(hostname) || (isIPv4(hostname) && hostname.startsWith("127."));
