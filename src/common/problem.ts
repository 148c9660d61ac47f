/** Something that `status`, `doctor` and the console report. `failed` means that calls fail, or are about to. */
export interface Problem {
  readonly name: "daemon" | "disk" | "limits" | "undo";
  readonly status: "warning" | "failed";
  /** What is wrong, and the remedy. */
  readonly detail: string;
}

export const problem = (name: Problem["name"], status: Problem["status"], ...sentences: string[]): Problem => ({
  name,
  status,
  detail: sentences.join(" "),
});

export const undoProblem = (workspace: string, detail: string): Problem =>
  problem("undo", "warning", `In ${workspace}:`, detail);
