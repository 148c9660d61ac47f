import { type AccessRequest, type Destination, destinationText } from "../policy/request.js";

export function destinationOf(request: AccessRequest): Destination | undefined {
  const target = request.kind === "connect" ? request : request.use;
  return "host" in target ? { host: target.host, port: target.port } : undefined;
}

/** What the program wants to do, as a verb phrase. */
export function accessText(request: AccessRequest): string {
  if (request.kind === "connect") return `connect to ${destinationText(request)}`;
  const { use } = request;
  if (use.type === "ssh") return `log in over SSH at ${destinationText(use)}`;
  if (use.type === "token") return `use the ${use.name} token at ${destinationText(use)}`;
  return `sign with the ${use.format.toUpperCase()} key ${use.key}`;
}

/** Named by the file that the kernel loaded, since a program chooses its own `argv[0]`. */
export const programName = ({ file }: { readonly file?: string }): string =>
  file?.slice(file.lastIndexOf("/") + 1) || "an unknown program";
