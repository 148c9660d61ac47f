// Files that the sandbox gets in place of the user's: a private key's public half, or a copy of a harmless hidden file.
import { join } from "node:path";
import { sha256 } from "../../common/digests.js";
import { statsOf } from "../../sandbox/disk.js";
import type { Broker, BrokerSite } from "../broker.js";
import { isReadableInside, publish, readUserFile } from "../keys/user-files.js";
import { type KeyFile, publicKeyLine } from "./key-files.js";
import { MAX_KNOWN_HOSTS_BYTES } from "./login-target.js";

/** The same for the next daemon, and no sign of the path. */
export const nameFor = (path: string): string => `ssh-${sha256(path).slice(0, 16)}`;

export class StandIns {
  readonly replaced: NonNullable<Broker["replaced"]>[number][] = [];
  /** Where nothing can be mounted, the paths that programs must be given instead. */
  readonly renamed: Map<string, string> = new Map();

  constructor(private readonly site: BrokerSite) {}

  /** Given a public key where it expects a private one, OpenSSH uses the agent. */
  addKey({ path, kind, identity }: KeyFile): void {
    const { site } = this;
    if (kind === "public" && isReadableInside(site, path)) return;
    const readsPub = !site.hasMounts && statsOf(`${path}.pub`) && isReadableInside(site, `${path}.pub`);
    if (identity && !readsPub) this.#add(path, publicKeyLine(identity));
    const isReplaced = identity && site.hasMounts;
    if (!isReplaced && isReadableInside(site, path)) this.replaced.push({ path });
  }

  addCopy(path: string): void {
    const content = !isReadableInside(this.site, path) && readUserFile(this.site, path, MAX_KNOWN_HOSTS_BYTES);
    if (content && !content.includes("PRIVATE KEY-----")) this.#add(path, content);
  }

  #add(path: string, content: string | Buffer): void {
    const name = nameFor(path);
    const inside = publish(this.site, name, content);
    if (this.site.hasMounts) this.replaced.push({ path, source: join(this.site.folder, name) });
    else this.renamed.set(path, inside);
  }
}
