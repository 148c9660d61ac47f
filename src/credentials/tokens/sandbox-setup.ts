import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { tryOrUndefined } from "../../common/errors.js";
import { printable } from "../../common/text/printable.js";
import type { BrokerSite } from "../broker.js";

/** What a sandbox needs in order to use the tokens, as it is gathered. */
export class SandboxSetup {
  readonly env: Record<string, string | undefined> = {};
  readonly gitConfig: (readonly [key: string, value: string])[] = [];
  readonly replaced: { readonly path: string; readonly source?: string }[] = [];
  readonly gaps: string[] = [];

  constructor(private readonly site: BrokerSite) {}

  /** Writes in place, since a sandbox from before a restart has the file mounted. Returns its path inside. */
  write(name: string, content: string | Buffer): string {
    const path = join(this.site.folder, name);
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    const isSame = tryOrUndefined(() => readFileSync(path).equals(Buffer.from(content)));
    if (!isSame) writeFileSync(path, content, { mode: 0o600 });
    return this.site.fileInside(name);
  }

  /** Shows the written file `name` at `path`. Landlock can only hide what is there. */
  replace(path: string, name: string): void {
    if (this.site.hasMounts) this.replaced.push({ path, source: join(this.site.folder, name) });
    else this.hide(path);
  }

  hide(path: string): void {
    const { hasMounts, zones } = this.site;
    if (hasMounts || zones.accessAt(path) !== "write") this.replaced.push({ path });
    else this.gaps.push(`Landlock cannot hide the tokens in ${printable(path)}, which is in a writable folder.`);
  }
}
