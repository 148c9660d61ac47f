// A file name is bytes, and Node decodes one that is not UTF-8 with a loss. Here each non-ASCII byte of such a name
// becomes a lone surrogate, as with Python's `surrogateescape`, so that the name can be kept as a string and in JSON.
import { isUtf8 } from "node:buffer";

const ESCAPE = 0xdc00;
const ESCAPED_BYTE = /([\udc80-\udcff])/u;

export const nameFromBytes = (bytes: Buffer): string =>
  isUtf8(bytes)
    ? bytes.toString()
    : String.fromCharCode(...[...bytes].map((byte) => byte + (byte < 0x80 ? 0 : ESCAPE)));

export const bytesOfPath = (path: string): Buffer =>
  Buffer.concat(
    path.split(ESCAPED_BYTE).map((part, at) => (at % 2 ? Buffer.of(part.charCodeAt(0) - ESCAPE) : Buffer.from(part))),
  );

/** What to pass to `node:fs`. */
export const fsPath = (path: string): string | Buffer => (ESCAPED_BYTE.test(path) ? bytesOfPath(path) : path);
