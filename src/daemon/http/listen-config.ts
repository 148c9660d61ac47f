import { readFileSync } from "node:fs";
import { GateError, messageOf } from "../../common/errors.js";
import { isLoopback } from "../../common/loopback.js";
import { identityProviderOf } from "../../identity/bearer.js";
import type { Settings } from "../../policy/policy.js";

/** Where and how to listen. */
export interface ListenConfig {
  /** In URL form, so an IPv6 address has brackets. */
  readonly hostname: string;
  readonly port: number;
  readonly tls?: { readonly cert: string; readonly key: string };
}

export const badHttpSetting = (why: string, next: string): GateError =>
  new GateError("bad_config", { what: "MCP over HTTP cannot be served as it is set.", why, next });

function readPem(setting: string, file: string): string {
  try {
    return readFileSync(file, "utf8");
  } catch (error) {
    throw badHttpSetting(`${setting} cannot be read: ${messageOf(error)}.`, "Give the path of a PEM file.");
  }
}

function tlsOf({ tls_cert, tls_key }: Settings["http"]): ListenConfig["tls"] {
  if (tls_cert === undefined && tls_key === undefined) return undefined;
  if (!tls_cert || !tls_key) throw badHttpSetting("TLS needs two files.", "Set both http.tls_cert and http.tls_key.");
  return { cert: readPem("http.tls_cert", tls_cert), key: readPem("http.tls_key", tls_key) };
}

/** Undefined while `http.listen` is not set. Throws for invalid settings. */
export function listenConfigOf(http: Settings["http"]): ListenConfig | undefined {
  const { listen, allow_plaintext, workspace } = http;
  if (listen === undefined) return undefined;
  if (!URL.canParse(`http://${listen}`)) throw badHttpSetting(`${listen} is not an address.`, "Fix http.listen.");
  const { hostname } = new URL(`http://${listen}`);
  const tls = tlsOf(http);
  if (!tls && !isLoopback(hostname) && !allow_plaintext) {
    throw badHttpSetting(
      `At ${listen} tokens and terminals would cross the network in the clear.`,
      "Set http.tls_cert and http.tls_key, or http.allow_plaintext = true behind a proxy that does TLS.",
    );
  }
  if (workspace !== undefined && !/^~?\//.test(workspace)) {
    throw badHttpSetting("http.workspace is not an absolute path.", "Begin it with / or ~/.");
  }
  identityProviderOf(http);
  return { hostname, port: Number(listen.split(":").at(-1)), tls };
}
