// Numbers and captions from the Open Cybersecurity Schema Framework (https://schema.ocsf.io/1.5.0, Apache-2.0).

export const OCSF_VERSION = "1.5.0";

export type Attributes = Record<string, unknown>;

const OTHER = 99;

/** OCSF gives a value as a number and a caption. A value with no number is `Other`, with ptygate's name as caption. */
const enumOf =
  (id: string, caption: string, values: Readonly<Record<string, number>>) =>
  (name: string): Attributes => ({ [id]: Object.hasOwn(values, name) ? values[name] : OTHER, [caption]: name });

export const severity = enumOf("severity_id", "severity", { Informational: 1, Low: 2, Medium: 3, High: 4 });
export const status = enumOf("status_id", "status", { Success: 1, Failure: 2 });
export const action = enumOf("action_id", "action", { Allowed: 1, Denied: 2 });
export const disposition = enumOf("disposition_id", "disposition", {
  Allowed: 1,
  Blocked: 2,
  Approved: 8,
  Delayed: 14,
  Rejected: 25,
});

function classOf(uid: number, name: string, category: string, activities: Readonly<Record<string, number>> = {}) {
  const activityOf = enumOf("activity_id", "activity_name", activities);
  return (activityName: string): Attributes => {
    const activity = activityOf(activityName);
    return {
      class_uid: uid,
      class_name: name,
      category_uid: Math.floor(uid / 1000),
      category_name: category,
      ...activity,
      type_uid: uid * 100 + Number(activity.activity_id),
      type_name: `${name}: ${activity.activity_id === OTHER ? "Other" : activityName}`,
    };
  };
}

const SYSTEM = "System Activity";
const IDENTITY = "Identity & Access Management";
const NETWORK = "Network Activity";
const APPLICATION = "Application Activity";

export const baseEvent = classOf(0, "Base Event", "Uncategorized");
export const processActivity = classOf(1007, "Process Activity", SYSTEM, { Launch: 1, Terminate: 2 });
export const eventLogActivity = classOf(1008, "Event Log Activity", SYSTEM, { Delete: 2, Restart: 8 });
export const authentication = classOf(3002, "Authentication", IDENTITY);
export const entityManagement = classOf(3004, "Entity Management", IDENTITY, { Read: 2, Update: 3, Delete: 4 });
export const networkActivity = classOf(4001, "Network Activity", NETWORK, { Open: 1, Refuse: 5 });
export const applicationLifecycle = classOf(6002, "Application Lifecycle", APPLICATION, { Start: 3, Stop: 4 });
export const apiActivity = classOf(6003, "API Activity", APPLICATION);
