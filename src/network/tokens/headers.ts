/** In the order and the case in which they were sent. */
export type Headers = readonly (readonly [name: string, value: string])[];

export const headersOf = (raw: readonly string[]): Headers =>
  raw.flatMap((name, at) => (at % 2 === 0 ? [[name, raw[at + 1] ?? ""] as const] : []));

export const valuesOf = (headers: Headers, name: string): string[] =>
  headers.flatMap(([other, value]) => (other.toLowerCase() === name ? [value] : []));

/** The items of a comma-separated header, in lower case. */
export const itemsOf = (headers: Headers, name: string): string[] =>
  valuesOf(headers, name)
    .flatMap((value) => value.toLowerCase().split(","))
    .map((item) => item.trim())
    .filter(Boolean);

export const without = (headers: Headers, ...names: readonly string[]): Headers =>
  headers.filter(([name]) => !names.includes(name.toLowerCase()));

export const headText = (firstLine: string, headers: Headers): Buffer =>
  Buffer.from([firstLine, ...headers.map(([name, value]) => `${name}: ${value}`), "", ""].join("\r\n"), "latin1");
