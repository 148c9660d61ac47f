import { isIP } from "node:net";
import { basename } from "node:path";
import { VERSION } from "../../common/package-info.js";
import { shellTextOf } from "../../shell/shell-text.js";
import { summarizeRecord } from "../query/describe-record.js";
import { textAt } from "../query/filter.js";
import { asKnownRecord, type LogRecord, ownMembersOf } from "../query/read-records.js";
import type { AuditRecord } from "../record-schema.js";
import {
  type Attributes,
  action,
  apiActivity,
  applicationLifecycle,
  authentication,
  baseEvent,
  disposition,
  entityManagement,
  eventLogActivity,
  networkActivity,
  OCSF_VERSION,
  processActivity,
  severity,
  status,
} from "./ocsf-classes.js";

type RecordOf<Type extends AuditRecord["type"]> = Extract<AuditRecord, { type: Type }>;
type ProgramRecord = RecordOf<"exec" | "connection" | "credential">;

const PRODUCT = { name: "ptygate", vendor_name: "ptygate" };
const UNKNOWN_DEVICE = 0;
const REGULAR_FILE = 1;
const OUTBOUND_TCP = { direction_id: 2, direction: "Outbound", protocol_name: "tcp" };

const VERDICTS = {
  allow: { ...action("Allowed"), ...disposition("Allowed"), ...status("Success") },
  ask: { ...action("Held"), ...disposition("Delayed"), ...status("Held"), ...severity("Low") },
  deny: { ...action("Denied"), ...disposition("Blocked"), ...status("Failure"), ...severity("Medium") },
};

const ANSWERS: Readonly<Record<string, Attributes>> = {
  approved: { ...action("Allowed"), ...disposition("Approved"), ...severity("Low") },
  denied: { ...action("Denied"), ...disposition("Rejected"), ...severity("Medium") },
};

const failure = (level: string, detail?: string): Attributes => ({
  ...status("Failure"),
  ...severity(level),
  status_detail: detail,
});

function verdictAttributes({ decision, rules, policy, approved_by }: RecordOf<"decision"> | ProgramRecord): Attributes {
  const rule = rules.find((one) => one.decision === decision) ?? rules[0];
  return {
    ...VERDICTS[decision],
    ...(approved_by !== undefined && disposition("Approved")),
    policy: { uid: policy },
    firewall_rule: rule && { uid: rule.id },
  };
}

const apiCall = (operation: string, host: string, request?: Attributes): Attributes => ({
  ...apiActivity(operation),
  api: { operation, request },
  src_endpoint: { hostname: host },
});

const hostEndpoint = (host: string, port?: number): Attributes => ({ [isIP(host) ? "ip" : "hostname"]: host, port });

function endpointOf({ remote }: RecordOf<"decision">): Attributes | undefined {
  if (remote?.kind !== "ssh") return remote && { interface_name: remote.device };
  return hostEndpoint(remote.host, remote.port);
}

const managed = (activity: string, type: string, uid: string): Attributes => ({
  ...entityManagement(activity),
  entity: { type, uid },
});

const logged = (activity: string): Attributes => ({ ...eventLogActivity(activity), log_provider: PRODUCT.name });

function programOf({ pid, file, argv, cwd }: ProgramRecord): Attributes {
  const name = basename(file);
  return {
    pid,
    name,
    cmd_line: shellTextOf(argv),
    working_directory: cwd,
    file: { name, path: file, type_id: REGULAR_FILE },
  };
}

function connectionEvent(record: RecordOf<"connection">, host: string): Attributes {
  const { decision, address, message } = record;
  return {
    ...networkActivity(decision === "deny" ? "Refuse" : "Open"),
    src_endpoint: { hostname: host },
    dst_endpoint: { ...(address && isIP(address) && { ip: address }), ...hostEndpoint(record.host, record.port) },
    connection_info: OUTBOUND_TCP,
    status_detail: message,
  };
}

/** Not a Logon: the record says that a credential may be used, and not whether the host accepted it. */
const credentialEvent = ({ use, credential, principal, host, port }: RecordOf<"credential">): Attributes => ({
  ...authentication(use),
  user: { name: principal },
  service: { name: use, uid: credential },
  dst_endpoint: host === undefined ? undefined : hostEndpoint(host, port),
});

const accessAttributes = (record: RecordOf<"connection" | "credential">): Attributes => ({
  ...verdictAttributes(record),
  actor: { process: programOf(record) },
  count: record.repeats,
});

function terminalEvent({ state, terminal, pid, sandbox, exit_code }: RecordOf<"terminal">): Attributes {
  if (state !== "opened" && state !== "ended") {
    return { ...managed("Update", "terminal", terminal), status_detail: state };
  }
  const activity = processActivity(state === "opened" ? "Launch" : "Terminate");
  return { ...activity, process: { uid: terminal, pid, sandbox }, exit_code };
}

function upstreamEvent({ state, upstream, cause }: RecordOf<"upstream">): Attributes {
  if (state === "started" || state === "ended") {
    const activity = applicationLifecycle(state === "started" ? "Start" : "Stop");
    return { ...activity, app: { name: upstream }, status_detail: cause };
  }
  const update = { ...managed("Update", "upstream", upstream), status_detail: state };
  return state === "withheld" ? { ...update, ...severity("Medium") } : update;
}

/** OCSF's File System Activity is about one file, and a record is one event, so the workspace is the entity. */
function changeEvent({ change, workspace, files }: RecordOf<"change">): Attributes {
  const entity = { type: "workspace", uid: workspace, data: { change, files } };
  return { ...entityManagement("Update"), entity, ...(files.some(({ unsaved }) => unsaved) && severity("Low")) };
}

function classAttributes(record: AuditRecord, host: string): Attributes {
  switch (record.type) {
    case "decision": {
      const { tool, call, command, input, cwd } = record;
      const request = { uid: call, data: { command, input, cwd } };
      return { ...apiCall(tool, host, request), dst_endpoint: endpointOf(record), ...verdictAttributes(record) };
    }
    case "outcome": {
      const { call, exit_code, duration_ms, message } = record;
      return {
        ...apiCall("outcome", host, { uid: call }),
        ...status(record.status === "error" || exit_code ? "Failure" : "Success"),
        status_code: exit_code?.toString(),
        status_detail: message ?? record.status,
        duration: Math.round(duration_ms),
      };
    }
    case "change":
      return changeEvent(record);
    case "undo": {
      const { call, workspace, undoes, paths, forced } = record;
      const request = { uid: call, data: { workspace, undoes, paths } };
      return { ...apiCall("undo", host, request), ...(forced && severity("Low")) };
    }
    case "refusal":
      return { ...apiCall(record.tool, host), ...failure("Low", record.message), status_code: record.code };
    case "exec": {
      const process = { ...programOf(record), parent_process: { pid: record.parent } };
      return { ...processActivity("Launch"), process, ...verdictAttributes(record) };
    }
    case "connection":
      return { ...connectionEvent(record, host), ...accessAttributes(record) };
    case "credential":
      return { ...credentialEvent(record), ...accessAttributes(record) };
    case "terminal":
      return terminalEvent(record);
    case "input":
      return apiCall("input", host, { uid: record.call, data: { input: record.input } });
    case "internal":
      return apiCall("internal", host, { uid: record.call ?? `${record.seq}`, data: { line: record.line } });
    case "secret":
      return { ...apiCall("secret", host, { uid: record.approval_id }), ...severity("Low") };
    case "holding":
      return { ...managed("Update", "terminal", record.terminal), status_detail: record.state };
    case "upstream":
      return upstreamEvent(record);
    case "approval":
      return { ...managed("Update", "approval", record.approval_id), ...ANSWERS[record.state], comment: record.note };
    case "access":
      return {
        ...managed("Update", "access", record.subject ?? PRODUCT.name),
        ...(record.state === "refused" && failure("Medium")),
        status_detail: record.state,
      };
    case "grant":
      return managed("Delete", "grant", record.grant);
    case "policy":
      return {
        ...managed(record.state === "loaded" ? "Read" : "Update", "policy", record.policy),
        ...(record.state === "fault" && failure("Medium", record.message)),
      };
    case "key":
      return { ...managed("Update", "audit key", record.previous), entity_result: { uid: record.key } };
    case "daemon":
      return {
        ...applicationLifecycle(record.state === "started" ? "Start" : "Stop"),
        app: { ...PRODUCT, version: record.version },
      };
    case "recording":
      return { ...logged("Seal"), log_name: record.file, ...(record.state === "failed" && failure("Low")) };
    case "retention": {
      const isHarmful = record.fault !== undefined || record.log?.unforwarded_from !== undefined;
      return { ...logged("Delete"), log_name: record.log?.file, ...(isHarmful && severity("High")) };
    }
    case "loss":
      return { ...logged("Loss"), ...failure("High"), count: record.records };
    case "checkpoint":
      return { ...logged("Restart"), ...(record.fault ? failure("High", record.fault) : severity("Low")) };
  }
}

/** `host` is the machine that wrote the log, which no record names. Members that are `undefined` are to be left out. */
export function ocsfEventOf(record: LogRecord, host: string): Attributes {
  const known = asKnownRecord(record);
  // In a takeover, `by` is the principal that lost the terminal.
  const user = (record.state === "taken_over" ? undefined : textAt(record, "by")) ?? textAt(record, "principal");
  const terminal = textAt(record, "terminal");
  const attributes = known ? classAttributes(known, host) : baseEvent(record.type);
  const session = terminal ? { uid: terminal } : undefined;
  return {
    time: Date.parse(record.time),
    ...severity("Informational"),
    ...attributes,
    message: summarizeRecord(record),
    actor: user === undefined ? undefined : { user: { name: user }, session, ...Object(attributes.actor) },
    device: { hostname: host, type_id: UNKNOWN_DEVICE },
    metadata: {
      version: OCSF_VERSION,
      product: { ...PRODUCT, version: VERSION },
      profiles: ["host", "security_control"],
      event_code: record.type,
      // The previous line's hash is unique to this position in this chain, so a receiver can drop repeated exports.
      uid: `${record.seq}-${record.prev}`,
      sequence: record.seq,
      original_time: record.time,
      correlation_uid: textAt(record, "call") ?? textAt(record, "approval_id"),
    },
    unmapped: ownMembersOf(record),
  };
}
