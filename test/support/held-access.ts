// Held connections and credential uses, as the network gate makes them.
const PROGRAM = { tool: "terminal_run", file: "/usr/bin/curl", argv: ["curl", "-s", "https://example.com"] };

export const asking = (id, subject, more) => ({
  id,
  subject,
  decision: "ask",
  reason: "Why.",
  source: "medium",
  ...more,
});

export const heldAccess = (request, rules, more) => ({
  principal: "dev:/home/dev/app",
  workspace: "/home/dev/app",
  terminal: { id: "term-1", name: "term-1" },
  cwd: "/home/dev/app",
  request: { ...PROGRAM, ...request },
  policyHash: "0",
  rules,
  placement: { kind: "in_place", enforcement: ["text", "exec", "sandbox", "network"], extras: [], prepared: ["X=1"] },
  origin: { command: "make deploy", parents: ["make deploy"] },
  ...more,
});

export const heldConnection = (host = "example.com", more = {}) =>
  heldAccess({ kind: "connect", host, port: 443 }, [asking("network.unlisted", `${host}:443`)], more);

export const heldUse = (use, more) => heldAccess({ kind: "credential", use }, [asking("credential", "that use")], more);
