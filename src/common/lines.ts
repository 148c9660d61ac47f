import type { Readable } from "node:stream";

/** Not node:readline, which also ends a line at U+2028, a character that JSON leaves unescaped. */
export function onLines(
  stream: Readable,
  listener: (line: string) => void,
  maxChars: number = Number.POSITIVE_INFINITY,
): void {
  let unfinished = "";
  stream.setEncoding("utf8").on("data", (chunk: string) => {
    const lines = chunk.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    for (const line of lines) listener(line);
    if (unfinished.length > maxChars) stream.destroy();
  });
}

/** Reads one line and leaves the stream paused with the rest. Resolves to nothing if it closes first. */
export function firstLine(stream: Readable): Promise<string | undefined> {
  return new Promise((resolve) => {
    const chunks: Buffer[] = [];
    const onData = (chunk: Buffer): void => {
      const end = chunk.indexOf("\n");
      chunks.push(end < 0 ? chunk : chunk.subarray(0, end));
      if (end < 0) return;
      stream.pause().off("data", onData);
      if (end + 1 < chunk.length) stream.unshift(chunk.subarray(end + 1));
      resolve(Buffer.concat(chunks).toString());
    };
    stream.on("data", onData).once("close", () => resolve(undefined));
  });
}
