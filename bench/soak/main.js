// The endurance run: rounds of mixed work, each followed by a rest at which the daemon must use no more resources than before.
import { rmSync } from "node:fs";
import { join, resolve } from "node:path";
import { setTimeout } from "node:timers/promises";
import { inspect, parseArgs } from "node:util";
import { Agents, jobsOf, policyAt, settled } from "./jobs.js";
import { memoryOf, processesOf, resourcesOf, runFilesOf, scratchFoldersOf, surplus } from "./resources.js";
import { withServedGate } from "./served-gate.js";

const ROUNDS = 12;
/** Code is compiled, and rings and caches fill. */
const WARM_UP_ROUNDS = 4;
/** From the first rests after the warm-up to the last, in megabytes. The lowest counts, as the allocator's peaks come and go. */
const MAX_GROWTH = { kept: 2, resident: 32 };
const MAX_MINUTES = 24 * 60;

const { values } = parseArgs({
  options: { minutes: { type: "string", default: "10" }, snapshots: { type: "string" } },
});
const minutes = Number(values.minutes);
if (!(minutes > 0 && minutes <= MAX_MINUTES)) {
  console.error(`--minutes takes a number above 0, up to ${MAX_MINUTES}.`);
  process.exit(2);
}

const interrupted = new AbortController();
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => interrupted.abort());

function check(what, failures, detail = "") {
  console.log(`${failures.length > 0 ? "FAILED" : "ok    "}  ${what}${detail && `: ${detail}`}`);
  for (const fault of failures.slice(0, 10)) console.log(`        ${fault}`);
  if (failures.length > 0) process.exitCode = 1;
}

async function repeat([name, job], endsAt, failures) {
  job.turns ??= 0;
  do {
    await job.work(++job.turns).catch((error) => failures.push(`${name}, turn ${job.turns}: ${inspect(error)}`));
    await setTimeout(Math.max(0, Math.min(job.everyMs, endsAt - Date.now())));
  } while (Date.now() < endsAt && !interrupted.signal.aborted);
}

/** The resources beyond those in `first`, for each kind of which there are more. */
const straysIn = (resources, first) =>
  Object.entries(resources)
    .filter(([kind, now]) => now.length > first[kind].length)
    .map(([kind, now]) => `${now.length - first[kind].length} more ${kind} among: ${surplus(now, first[kind])}`);

/** Until the clients that left have been cleared away. The first rest sets the measure for the others. */
async function rest(site, staying, first) {
  const countsOf = ({ clients, terminals, pending_approvals }) => [clients.length, terminals, pending_approvals].join();
  const wanted = [staying, staying, 0].join();
  const look = async () => countsOf(JSON.parse(await site.cli("status", "--json")));
  // The grace of a client that has left, and the time that a stubborn program is given.
  await setTimeout(5000);
  const counts = await settled(look, (seen) => seen === wanted);
  const resources = await settled(
    () => resourcesOf(site),
    (seen) => straysIn(seen, first ?? seen).length === 0,
  );
  const strays = straysIn(resources, first ?? resources);
  if (counts !== wanted) strays.push(`clients, terminals and requests are ${counts}, not ${wanted}`);
  return { resources, strays };
}

function checkMemory(rests) {
  const warm = rests.slice(WARM_UP_ROUNDS - 1);
  for (const [kind, most] of Object.entries(MAX_GROWTH)) {
    const [start, end] = [warm.slice(0, 3), warm.slice(-3)].map((some) => Math.min(...some.map((one) => one[kind])));
    const failures = end - start <= most ? [] : [`It may grow by ${most} MB. --snapshots FOLDER shows what is kept.`];
    check(
      `${kind} memory is flat`,
      failures,
      `${start.toFixed(1)} MB after the warm-up, ${end.toFixed(1)} MB at the end`,
    );
  }
}

async function checkAfterStop(site, principals) {
  const scratch = scratchFoldersOf(site).length;
  check("one scratch folder for each principal", scratch === principals ? [] : [`not ${principals}`], `${scratch}`);
  const code = await site.stop();
  check("the daemon stops cleanly", code === 0 ? [] : [`It exited with ${code}.`]);
  const processes = await settled(
    () => processesOf(site),
    ({ length }) => length === 0,
  );
  check("no process is left", processes);
  const kept = scratchFoldersOf(site);
  check("each scratch folder is kept", kept.length === scratch ? [] : [`${kept.length} of ${scratch}`]);
  for (const folder of kept) rmSync(folder, { recursive: true });
  check(
    "no terminal's run files are left",
    surplus(runFilesOf(site), ["daemon.lock", "daemon.pid", "start.lock", "tmux", "tmux.sock", "token-ca.pem"]),
  );
  const verified = await site.cli("audit", "verify", "--json").catch(({ stdout }) => stdout);
  const { ok, fault, reported, records, recordings } = JSON.parse(verified);
  const failures = [...(ok ? [] : [fault ?? recordings]), ...reported].map((one) => JSON.stringify(one));
  check("the log verifies", failures, `${records} records, ${recordings.checked} recordings`);
}

const nodeFlags = ["--expose-gc", "--import", join(import.meta.dirname, "memory-probe.js")];

await withServedGate({ policy: policyAt(0), nodeFlags }, async (site) => {
  const agents = new Agents(site);
  const { jobs, stay } = await jobsOf(agents);
  const [failures, rests, startedAt] = [[], [], Date.now()];
  try {
    for (let round = 1; round <= ROUNDS; round++) {
      const endsAt = startedAt + (minutes * 60_000 * round) / ROUNDS;
      await Promise.all(Object.entries(jobs).map((job) => repeat(job, endsAt, failures)));
      interrupted.signal.throwIfAborted();
      const { resources, strays } = await rest(site, stay.length, rests[0]?.resources);
      const isEdge = values.snapshots && [WARM_UP_ROUNDS, ROUNDS].includes(round);
      const memory = await memoryOf(site, isEdge && resolve(values.snapshots, `round-${round}.heapsnapshot`));
      rests.push({ ...memory, resources, strays: strays.map((stray) => `round ${round}: ${stray}`) });
      const held = Object.entries(resources).map(([kind, { length }]) => `${length} ${kind}`);
      const sizes = Object.entries(memory).map(([kind, megabytes]) => `${megabytes.toFixed(1)} MB ${kind}`);
      console.log(`round ${round}: ${[`${agents.calls} calls`, ...sizes, ...held].join(", ")}`);
      if (failures.length + strays.length > 0) break;
    }
  } finally {
    await Promise.all(stay.map((agent) => agent.close()));
  }
  const turns = Object.entries(jobs).map(([name, job]) => `${job.turns} ${name}`);
  check("each result was right", failures, turns.join(", "));
  const errors = site.complaints.filter(({ msg }) => msg !== "policy fault").map((entry) => JSON.stringify(entry));
  check("the daemon logged no error", errors);
  const strays = rests.flatMap((one) => one.strays);
  check("nothing strays at any rest", strays);
  if (rests.length === ROUNDS) checkMemory(rests);
  await checkAfterStop(site, agents.principals.size);
});
