import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "prom-client";
import type { Result } from "../../gateway/result.js";
import type { DaemonContext } from "../context.js";
import type { HealthCheck } from "./health-check.js";

/** Matches ptygate's own tools. An upstream server's names contain `NAME__` or a slash. */
const OWN_TOOL = /^(?!.*__)[\w-]+$/;
const BUCKETS_SECONDS = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.5, 1, 5, 15, 60];

/** All label values come from fixed sets, so no caller can add a series or inject text into one. */
export class Metrics {
  readonly registry: Registry = new Registry();
  readonly #calls = new Counter({
    name: "ptygate_calls_total",
    help: "Tool calls, over HTTP and on stdio, by how they were answered.",
    labelNames: ["tool", "status", "code"],
    registers: [this.registry],
  });
  readonly #seconds = new Histogram({
    name: "ptygate_call_duration_seconds",
    help: "How long a call took, with its wait for a command or a human.",
    labelNames: ["tool"],
    buckets: BUCKETS_SECONDS,
    registers: [this.registry],
  });
  readonly #responses = new Counter({
    name: "ptygate_http_responses_total",
    help: "HTTP responses.",
    labelNames: ["route", "code"],
    registers: [this.registry],
  });

  constructor({ gateway, clients, sharedLimits }: DaemonContext, health: HealthCheck) {
    const gauges: [name: string, help: string, value: () => number | boolean][] = [
      ["clients", "Agents that are connected.", () => clients.size],
      ["terminals", "Terminals that are open.", () => gateway.terminals.live().length],
      ["pending_approvals", "Requests that wait for a human.", () => gateway.operatorApi.waiting().length],
      ["frozen", "1 while all agents are frozen.", () => !!gateway.operatorApi.freezer.frozen],
      ["audit_writable", "1 while the audit log can be written.", () => health.isHealthy],
      ["limits_shared", "1 while rates are counted in Redis.", () => !!sharedLimits.status?.shared],
    ];
    for (const [name, help, value] of gauges) {
      new Gauge({
        name: `ptygate_${name}`,
        help,
        registers: [this.registry],
        collect() {
          this.set(Number(value()));
        },
      });
    }
    collectDefaultMetrics({ register: this.registry });
  }

  countCall(name: string, { status, code }: Result, elapsedMs: number): void {
    const tool = OWN_TOOL.test(name) ? name : "upstream";
    this.#calls.inc({ tool, status, code: code ?? "" });
    this.#seconds.observe({ tool }, elapsedMs / 1000);
  }

  countResponse(route: string, code: number): void {
    this.#responses.inc({ route, code });
  }
}
