import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { builtFile } from "../common/package-info.js";

export interface Asset {
  readonly type: string;
  readonly body: Buffer | string;
}

const TYPES = { "console.js": "text/javascript", "console.css": "text/css" };

/** The page fetches nothing once it has loaded: by then another program may hold the port. */
export class Assets {
  /** New with each daemon, so that no earlier holder of the port has put a script of this name in a browser's cache. */
  readonly folder = `/assets/${randomBytes(12).toString("hex")}/`;
  readonly #files = new Map<string, Asset>(
    Object.entries(TYPES).map(([name, type]) => [
      this.folder + name,
      { type, body: readFileSync(builtFile(`console/assets/${name}`)) },
    ]),
  );

  file(path: string): Asset | undefined {
    return this.#files.get(path);
  }

  /** `nonce` admits the styles that xterm.js writes. */
  page(nonce: string, servedBy: string): Asset {
    const body = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta name="served-by" content="${servedBy}">
<title>ptygate</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="${this.folder}console.css" nonce="${nonce}">
<script type="module" src="${this.folder}console.js" nonce="${nonce}"></script>
<body><noscript>The ptygate console needs JavaScript. In a terminal, ptygate approvals --watch does without.</noscript>
</html>
`;
    return { type: "text/html", body };
  }
}
