import { generateKeyPairSync, sign } from "node:crypto";
import { strings, uint32 } from "../../src/credentials/ssh/wire.js";

/** An Ed25519 key, with its SSH blob and its line for known_hosts. */
export function newSshKey() {
  const { publicKey, privateKey } = generateKeyPairSync("ed25519");
  const blob = strings("ssh-ed25519", publicKey.export({ format: "der", type: "spki" }).subarray(-32));
  return {
    blob,
    line: `ssh-ed25519 ${blob.toString("base64")}`,
    sign: (data) => strings("ssh-ed25519", sign(null, data, privateKey)),
  };
}

export const bindMessage = (host, sessionId, { signature = host.sign(sessionId), isForwarding = false } = {}) =>
  Buffer.concat([
    Buffer.of(27),
    strings("session-bind@openssh.com", host.blob, sessionId, signature),
    Buffer.of(Number(isForwarding)),
  ]);

export const signMessage = (key, data) => Buffer.concat([Buffer.of(13), strings(key, data), uint32(0)]);

/** With `hostKey`, in the hostbound form. */
export const loginData = (key, sessionId, hostKey) =>
  Buffer.concat([
    strings(sessionId),
    Buffer.of(50),
    strings("git", "ssh-connection", hostKey ? "publickey-hostbound-v00@openssh.com" : "publickey"),
    Buffer.of(1),
    strings("ssh-ed25519", key, ...(hostKey ? [hostKey] : [])),
  ]);

export const sshsigData = (namespace) =>
  Buffer.concat([Buffer.from("SSHSIG"), strings(namespace, "", "sha512", Buffer.alloc(64))]);
