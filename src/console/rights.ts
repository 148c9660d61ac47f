import { may, type Person, type RightName } from "../identity/roles.js";

const SHOWN = ["see", "supply", "stop", "watch", "type", "audit", "administer"] as const satisfies RightName[];

export type Rights = readonly (typeof SHOWN)[number][];

/** Tells the page which controls to show. The daemon still authorizes every call. */
export type WithRights<T> = T & { readonly rights: Rights };

/** Without `principal`, the rights over all agents. */
export const rightsOf = (person: Person, principal?: string): Rights =>
  SHOWN.filter((right) => may(person, right, principal));

export const withRights = <T extends { readonly principal: string }>(person: Person, item: T): WithRights<T> => ({
  ...item,
  rights: rightsOf(person, item.principal),
});
