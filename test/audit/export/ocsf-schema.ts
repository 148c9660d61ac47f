// What OCSF 1.5.0 (https://schema.ocsf.io/1.5.0, Apache-2.0) asks of the classes and objects that the export uses: the
// required attributes, the "at least one" constraints, the types and the enums. Of the optional attributes only those
// in use are here, and any other is refused, so a new one has to be looked up first.
import { z } from "zod";

const text = z.string();
const int = z.int();

function object(required, optional = {}, atLeastOne = []) {
  const shape = z.strictObject({ ...z.object(optional).partial().shape, ...required });
  const hasOne = (value) => atLeastOne.length === 0 || atLeastOne.some((name) => name in value);
  return shape.refine(hasOne, `needs one of ${atLeastOne}`);
}

const named = (more = {}) => object({}, { name: text, uid: text, ...more }, ["name", "uid"]);
const product = named({ vendor_name: text, version: text });
const entity = named({ type: text, data: z.json() });
const device = object({ type_id: z.literal([0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 99]) }, { hostname: text }, [
  "hostname",
]);
const endpoint = object({}, { hostname: text, ip: z.union([z.ipv4(), z.ipv6()]), port: int, interface_name: text }, [
  "hostname",
  "ip",
  "interface_name",
]);
const file = object({ name: text, type_id: z.literal([0, 1, 2, 3, 4, 5, 6, 7, 99]) }, { path: text });
const api = object({ operation: text }, { request: object({ uid: text }, { data: z.json() }) });
const processWith = (more) => object({}, { pid: int, uid: text, ...more }, ["pid", "uid"]);
const process = processWith({
  name: text,
  cmd_line: text,
  working_directory: text,
  sandbox: text,
  file,
  parent_process: processWith({}),
});
const actor = object({}, { user: named(), session: object({}, { uid: text }), process }, [
  "user",
  "session",
  "process",
]);
const connection = object({ direction_id: z.literal([0, 1, 2, 3, 99]) }, { direction: text, protocol_name: text });
const metadata = object(
  { version: z.literal("1.5.0"), product },
  { profiles: z.array(text), event_code: text, uid: text, sequence: int, original_time: text, correlation_uid: text },
);

/** Captions by number, from 1. Each enum also has 0, "Unknown", and 99, whose caption is the source's own. */
const ENUMS = {
  severity: "Informational,Low,Medium,High,Critical,Fatal",
  status: "Success,Failure",
  action: "Allowed,Denied,Observed,Modified",
  disposition:
    "Allowed,Blocked,Quarantined,Isolated,Deleted,Dropped,Custom Action,Approved,Restored,Exonerated,Corrected," +
    "Partially Corrected,Uncorrected,Delayed,Detected,No Action,Logged,Tagged,Alert,Count,Reset,Captcha,Challenge," +
    "Access Revoked,Rejected,Unauthorized,Error",
};

const CATEGORIES = {
  0: "Uncategorized",
  1: "System Activity",
  3: "Identity & Access Management",
  4: "Network Activity",
  6: "Application Activity",
};

const CLASSES = {
  0: { name: "Base Event", category: 0, activities: "" },
  1007: {
    name: "Process Activity",
    category: 1,
    activities: "Launch,Terminate,Open,Inject,Set User ID",
    required: { actor, device, process },
    optional: { exit_code: int },
  },
  1008: {
    name: "Event Log Activity",
    category: 1,
    activities: "Clear,Delete,Export,Archive,Rotate,Start,Stop,Restart,Enable,Disable",
    optional: { log_name: text, log_provider: text },
    atLeastOne: ["log_name", "log_provider"],
  },
  3002: {
    name: "Authentication",
    category: 3,
    activities: "Logon,Logoff,Authentication Ticket,Service Ticket Request,Service Ticket Renew,Preauth",
    required: { user: named() },
    optional: { service: named(), dst_endpoint: endpoint },
    atLeastOne: ["service", "dst_endpoint"],
  },
  3004: {
    name: "Entity Management",
    category: 3,
    activities: "Create,Read,Update,Delete,Move,Enroll,Unenroll,Enable,Disable,Activate,Deactivate,Suspend,Resume",
    required: { entity },
    optional: { entity_result: entity, comment: text },
  },
  4001: {
    name: "Network Activity",
    category: 4,
    activities: "Open,Close,Reset,Fail,Refuse,Traffic,Listen",
    required: { dst_endpoint: endpoint },
    optional: { src_endpoint: endpoint, connection_info: connection },
  },
  6002: {
    name: "Application Lifecycle",
    category: 6,
    activities: "Install,Remove,Start,Stop,Restart,Enable,Disable,Update",
    required: { app: product },
  },
  6003: {
    name: "API Activity",
    category: 6,
    activities: "Create,Read,Update,Delete",
    required: { actor, api, src_endpoint: endpoint },
    optional: { dst_endpoint: endpoint },
  },
};

const BASE = { time: int, metadata, activity_id: int, severity_id: int, class_uid: int };
const BASE_OPTIONAL = {
  ...{ activity_name: text, severity: text, message: text, count: int, duration: int, unmapped: z.looseObject({}) },
  ...{ status_id: int, status: text, status_code: text, status_detail: text },
};
const PROFILES = {
  host: { actor, device },
  security_control: {
    ...{ action_id: int, action: text, disposition_id: int, disposition: text },
    ...{ policy: named(), firewall_rule: named() },
  },
};

const captionOf = (captions, id) => (id === 99 ? "Other" : ["Unknown", ...captions.split(",")][id] || undefined);

function enumErrors(name, captions, id, caption) {
  const expected = captionOf(captions, id);
  const isRight = id === 99 ? Boolean(caption) : caption === expected && (id === undefined || expected !== undefined);
  return isRight ? [] : [`${name}: ${id} is not ${caption}`];
}

export function ocsfErrors(event) {
  const kind = CLASSES[event.class_uid];
  if (!kind) return [`class_uid: no class ${event.class_uid}`];
  const required = {
    ...BASE,
    category_uid: z.literal(kind.category),
    type_uid: z.literal(event.class_uid * 100 + event.activity_id),
    ...kind.required,
  };
  const optional = {
    ...BASE_OPTIONAL,
    ...Object.assign({}, ...(event.metadata?.profiles ?? []).map((profile) => PROFILES[profile])),
    class_name: z.literal(kind.name),
    category_name: z.literal(CATEGORIES[kind.category]),
    type_name: z.literal(`${kind.name}: ${captionOf(kind.activities, event.activity_id)}`),
    ...kind.optional,
  };
  const { error } = object(required, optional, kind.atLeastOne).safeParse(event);
  return [
    ...(error?.issues ?? []).map(({ path, message }) => `${path.join(".")}: ${message}`),
    ...enumErrors("activity", kind.activities, event.activity_id, event.activity_name),
    ...Object.entries(ENUMS).flatMap(([name, list]) => enumErrors(name, list, event[`${name}_id`], event[name])),
  ];
}
