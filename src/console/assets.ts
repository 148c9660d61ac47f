import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { builtFile } from "../common/package-info.js";

export interface Asset {
  readonly type: string;
  readonly body: Buffer | string;
}

const TYPES = { "console.js": "text/javascript", "console.css": "text/css" };

/** The page's HTML, script and styles. It fetches nothing after loading: by then another program may own the port. */
export class Assets {
  /** Random for each daemon, so that an earlier owner of the port cannot have poisoned a browser's cache for it. */
  readonly directory = `/assets/${randomBytes(12).toString("hex")}/`;
  readonly #files = new Map<string, Asset>(
    Object.entries(TYPES).map(([name, type]) => [
      this.directory + name,
      { type, body: readFileSync(builtFile(`console/assets/${name}`)) },
    ]),
  );

  file(path: string): Asset | undefined {
    return this.#files.get(path);
  }

  /** The CSP `nonce` also allows the styles that xterm.js writes. */
  page(nonce: string, servedBy: string): Asset {
    const body = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta name="served-by" content="${servedBy}">
<title>ptygate</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="${this.directory}console.css" nonce="${nonce}">
<script type="module" src="${this.directory}console.js" nonce="${nonce}"></script>
<body><noscript>The ptygate console needs JavaScript. In a terminal, ptygate approvals --watch does without.</noscript>
</html>
`;
    return { type: "text/html", body };
  }
}
