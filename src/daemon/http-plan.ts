import { readFileSync } from "node:fs";
import { GateError, messageOf } from "../common/errors.js";
import { isLoopback } from "../common/loopback.js";
import { providerIn } from "../identity/bearer.js";
import type { Settings } from "../policy/policy.js";

/** Where and how to listen. */
export interface HttpPlan {
  /** As a URL has it. */
  readonly hostname: string;
  readonly port: number;
  readonly tls?: { readonly cert: string; readonly key: string };
}

export const unfitSetting = (why: string, next: string): GateError =>
  new GateError("bad_config", { what: "MCP over HTTP cannot be served as it is set.", why, next });

function pemIn(setting: string, file: string): string {
  try {
    return readFileSync(file, "utf8");
  } catch (error) {
    throw unfitSetting(`${setting} cannot be read: ${messageOf(error)}.`, "Give the path of a PEM file.");
  }
}

function tlsOf({ tls_cert, tls_key }: Settings["http"]): HttpPlan["tls"] {
  if (tls_cert === undefined && tls_key === undefined) return undefined;
  if (!tls_cert || !tls_key) throw unfitSetting("TLS needs two files.", "Set both http.tls_cert and http.tls_key.");
  return { cert: pemIn("http.tls_cert", tls_cert), key: pemIn("http.tls_key", tls_key) };
}

/** Nothing while `http.listen` is not set. Throws what is wrong with the settings. */
export function planOf(http: Settings["http"]): HttpPlan | undefined {
  const { listen, allow_plaintext, workspace } = http;
  if (listen === undefined) return undefined;
  if (!URL.canParse(`http://${listen}`)) throw unfitSetting(`${listen} is no address.`, "Mend http.listen.");
  const { hostname } = new URL(`http://${listen}`);
  const tls = tlsOf(http);
  if (!tls && !isLoopback(hostname) && !allow_plaintext) {
    throw unfitSetting(
      `At ${listen} tokens and terminals would cross the network in the clear.`,
      "Set http.tls_cert and http.tls_key, or http.allow_plaintext = true behind a proxy that does TLS.",
    );
  }
  if (workspace !== undefined && !/^~?\//.test(workspace)) {
    throw unfitSetting("http.workspace is not a whole path.", "Begin it with / or ~/.");
  }
  providerIn(http);
  return { hostname, port: Number(listen.split(":").at(-1)), tls };
}
