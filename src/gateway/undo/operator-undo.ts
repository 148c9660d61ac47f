import { randomUUID } from "node:crypto";
import { basename } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { AuditLog } from "../../audit/write/audit-log.js";
import { GateError } from "../../common/errors.js";
import { type Account, runAsUser } from "../../common/impersonation.js";
import { localPrincipal, subjectOf } from "../../identity/principal.js";
import { isSecretFile } from "../../redact/env-files/file-names.js";
import { rulesForFileSecrets } from "../../redact/env-files/file-rules.js";
import { type FileSecret, secretsInFile } from "../../redact/env-files/file-secrets.js";
import { createRedactor, type Redactor } from "../../redact/redactor.js";
import type { TypedSecrets } from "../../redact/typed-secrets.js";
import { MAX_FILE_BYTES, SecretFiles } from "../../sandbox/watch/secret-files.js";
import type {
  ContentChange,
  FileContent,
  ListedChange,
  ResultOf,
  UndoPlan,
  UndoSelection,
} from "../../undo/protocol.js";
import { newOrigin } from "./active-command.js";
import type { ChangeTrackers } from "./change-trackers.js";
import { withMaskedPaths } from "./masked-paths.js";
import type { WorkspaceChanges } from "./workspace-changes.js";
import { lineageOf, realFolderOf, workspacePathOf } from "./workspace-path.js";

/** Where a human is. */
export interface WorkspaceQuery {
  readonly folder: string;
  /** Otherwise the workspace may also be above `folder`. */
  readonly isExact: boolean;
  /** What to mask beside the secrets of the workspace's clients, which the daemon may no longer know. */
  readonly secretValues: readonly string[];
}

/** `paths` are absolute. */
export type HumanSelection = Omit<UndoSelection, "principal">;

export type UndoResult = ResultOf<"undo"> & {
  /** Absent if nothing changed. */
  readonly change?: string | undefined;
};

/** Enough to tell which were undone. */
const MAX_RECORDED_CHANGES = 1000;

/** One workspace's history, for a human. Use it as the workspace's user. */
export class OperatorWorkspace {
  readonly workspace: string;
  readonly redactor: Redactor;

  constructor(
    readonly changes: WorkspaceChanges,
    private readonly redactorWith: (more: readonly FileSecret[]) => Redactor,
    private readonly audit: AuditLog,
  ) {
    this.workspace = changes.directory.workspace;
    this.redactor = redactorWith([]);
  }

  /** Outside edits too. */
  async list({ id, since }: HumanSelection): Promise<ListedChange[]> {
    const listed: ListedChange[] = [];
    for (const change of await this.changes.request("list", { id, since, includeOutside: true })) {
      await nextTurn();
      listed.push({ ...change, files: withMaskedPaths(change.files, this.redactor.mask) });
    }
    return listed;
  }

  /** Each file is masked whole, as `cat` would show it, since a diff's lines would cut a key apart. */
  async contents(id: string, selection: HumanSelection): Promise<ContentChange[]> {
    const masked = async (path: string, content: FileContent | undefined): Promise<FileContent | undefined> => {
      if (!content?.text) return content;
      await nextTurn();
      // An older version of a file may have secrets that no file has now.
      const own = isSecretFile(basename(path)) ? secretsInFile(content.text.slice(0, MAX_FILE_BYTES)) : [];
      const stream = (own.length > 0 ? this.redactorWith(own) : this.redactor).stream();
      return { ...content, text: stream.write(content.text) + stream.end() };
    };
    const files: ContentChange[] = [];
    for (const file of await this.changes.request("contents", { id, paths: this.#resolved(selection).paths })) {
      const path = this.redactor.mask(file.path);
      const [before, after] = [await masked(file.path, file.before), await masked(file.path, file.after)];
      files.push({ ...file, path, before, after });
    }
    return files;
  }

  async plan(selection: HumanSelection): Promise<UndoPlan> {
    const plan = await this.changes.request("plan", this.#resolved(selection));
    const { mask } = this.redactor;
    return { ...plan, steps: withMaskedPaths(plan.steps, mask), skipped: withMaskedPaths(plan.skipped, mask) };
  }

  /** `digest` is that of the plan that the human was shown. */
  async undo(given: HumanSelection, digest: string, by: string): Promise<UndoResult> {
    const selection = this.#resolved(given);
    const plan = await this.plan(given);
    if (plan.digest !== digest) {
      const why = "The files have changed since the plan was shown.";
      throw new GateError("stale", { what: "Nothing was undone.", why, next: "Run it again to see the new plan." });
    }
    const { mask } = this.redactor;
    const undoes = plan.changes.slice(0, MAX_RECORDED_CHANGES).map(({ id }) => id);
    const [call, principal] = [randomUUID(), this.#principalOf(plan)];
    const origin = newOrigin({ kind: "undo", command: `ptygate undo ${undoes.join(" ")}`, call, principal, by });
    const counts = {
      forced: plan.steps.filter(({ forced }) => forced).length || undefined,
      planned: plan.steps.length,
      left: plan.skipped.length,
    };
    const what = { workspace: this.workspace, undoes, paths: selection.paths?.map(mask), ...counts };
    this.audit.append({ type: "undo", call, change: origin.id, by, via: "cli", principal, ...what }, { sync: true });
    const { failed, command } = await this.changes.undo({ selection, digest, origin });
    return { failed: withMaskedPaths(failed, mask), change: command.takeFields(mask, true).change };
  }

  /** On a service it is always the owner's, who can then read the record, and could write any name in the store. */
  #principalOf({ changes: [newest] }: UndoPlan): string | undefined {
    const { account } = this.changes.directory;
    const isOwners = !account || subjectOf(newest?.principal ?? "") === account.name;
    return isOwners ? newest?.principal : localPrincipal(this.workspace, account.name);
  }

  #resolved({ id, since, force, paths }: HumanSelection): UndoSelection {
    return { id, since, force, paths: paths?.map((path) => workspacePathOf(path, this.workspace)) };
  }
}

/** Finds the workspace that a human means. */
export class OperatorUndo {
  constructor(
    private readonly trackers: ChangeTrackers,
    private readonly audit: AuditLog,
    private readonly typedSecretsOf: (subject: string) => TypedSecrets,
  ) {}

  /** Undefined if no agent of that user has worked there with undo on. */
  find({ folder, isExact, secretValues }: WorkspaceQuery, account: Account | undefined): OperatorWorkspace | undefined {
    // A command may have put a symlink in place of the workspace, so the path as given is tried too.
    const folders = [realFolderOf(folder), folder];
    for (const workspace of isExact ? folders : folders.flatMap(lineageOf)) {
      const tracked = this.trackers.existing({ workspace, account });
      if (!tracked) continue;
      const typed = this.typedSecretsOf(account?.name ?? "");
      const inFiles = runAsUser(account, () => SecretFiles.inWorkspace(workspace).secrets);
      const redactorWith = (more: readonly FileSecret[]): Redactor => {
        const rules = rulesForFileSecrets([...more, ...inFiles].map((one) => ({ ...one, isOutOfReach: true })));
        return createRedactor([...tracked.secretValues, ...secretValues], typed, undefined, () => rules);
      };
      const found = new OperatorWorkspace(tracked.changes, redactorWith, this.audit);
      tracked.changes.mask = found.redactor.mask;
      return found;
    }
    return undefined;
  }
}
