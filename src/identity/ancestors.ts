import { readFileSync } from "node:fs";

function parentOf(pid: number): number {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "latin1");
    // The program's name comes first and may hold anything, so fields count from its closing bracket.
    return Number(stat.slice(stat.lastIndexOf(")") + 2).split(" ")[1]);
  } catch {
    return 0;
  }
}

/** A process and those above it, as far as /proc shows them. */
export function ancestorsOf(pid: number): Set<number> {
  const ancestors = new Set<number>();
  for (let next = pid; next > 1 && !ancestors.has(next); next = parentOf(next)) ancestors.add(next);
  return ancestors;
}
