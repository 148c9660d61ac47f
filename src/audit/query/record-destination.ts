import { destinationText } from "../../policy/request.js";

/** The `host:port` of a `connection` or `credential` record. */
export const recordDestination = ({ host, port }: Readonly<Record<string, unknown>>): string | undefined =>
  typeof host === "string" && typeof port === "number" ? destinationText({ host, port }) : undefined;
