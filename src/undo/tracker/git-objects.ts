import { spawnSync } from "node:child_process";
import { linkSync, mkdirSync, openSync, readdirSync, readSync, rmSync, writeFileSync } from "node:fs";
import { systemCodeOf, tryOrUndefined } from "../../common/errors.js";
import { fsPath } from "../../common/fs/file-names.js";
import { withDescriptor } from "../../common/fs/regular-files.js";
import { GIT_VARIABLES } from "../../common/process/safe-git.js";
import type { FileVersion } from "../file-version.js";
import type { Store } from "../store/store.js";
import { finish, type Task } from "../task.js";
import { nameOf, openToRead, parentOf, statsOf } from "../working-directory.js";
import type { Repositories } from "./repositories.js";

/** One run of git writes about this much to a temporary file. */
const BATCH = { files: 20_000, bytes: 64 * 1024 * 1024 };
const GIT_TIMEOUT_MS = 60_000;
const MAX_HEADER_BYTES = 80;

/** A file's earlier version, whose content is not in the store yet. */
export interface Wanted {
  readonly path: string;
  version: FileVersion;
}

/**
 * What lets the first command in a large repository start before everything is copied: a private repository of hard
 * links to the workspace's git objects, which outlives the deletion of `.git`. It is removed once the copy is complete,
 * since a link does not survive a write in place. Git runs only there, and never reads the workspace's configuration.
 */
export class GitObjects {
  readonly #directory: string;

  constructor(
    private readonly store: Store,
    private readonly repositories: Repositories,
  ) {
    this.#directory = `${store.directory}/git`;
  }

  /** Links `source` as the object file `path`. False if that fails, as across file systems. */
  link(path: string, source: string): boolean {
    const link = this.#linkOf(path);
    try {
      linkSync(fsPath(source), link);
      return true;
    } catch (error) {
      if (systemCodeOf(error) === "EEXIST") return statsOf(link)?.ino === statsOf(source)?.ino;
      const isMade =
        systemCodeOf(error) === "ENOENT" && tryOrUndefined(() => mkdirSync(parentOf(link), { recursive: true }));
      return !!isMade && this.link(path, source);
    }
  }

  /** Links the store's `copy` instead, which a write in place cannot reach. */
  relink(path: string, copy: string): void {
    rmSync(this.#linkOf(path), { force: true });
    this.link(path, copy);
  }

  /** Copies a linked object into the store. `now` is what is at its path, and may be the same file, overwritten. */
  saveLinked(wanted: Wanted, now: FileVersion | undefined): void {
    const { path, version } = wanted;
    const link = this.#linkOf(path);
    const stats = statsOf(link);
    const isIntact = stats?.ino === version.ino && stats.size === version.size && now?.ino !== version.ino;
    const add = (source: number): string | undefined => finish(this.store.objects.addFrom(source, version.size));
    const id =
      isIntact && this.hasRoom(version.size) && this.store.tryWrite(() => withDescriptor(openToRead(link), add));
    wanted.version = id ? { ...version, id, state: "saved" } : { ...version, state: isIntact ? "no_space" : "lost" };
  }

  /** Copies borrowed contents into the store: from the links, or else from the repository, if that is still there. */
  saveBorrowed(all: readonly Wanted[]): void {
    const { objects } = this.store;
    const remaining = (): Wanted[] => all.filter(({ version }) => version.state === "borrowed");
    for (const wanted of all) {
      const { id = "", size } = wanted.version;
      if (objects.sizeOf(id) === size) this.#settle(wanted, id);
    }
    this.#extractAll(`${this.#directory}/objects`, remaining());
    const byRepository = new Map<string, Wanted[]>();
    for (const wanted of remaining()) {
      const common = this.repositories.of(parentOf(wanted.path))?.commonDirectory;
      if (common && !byRepository.get(common)?.push(wanted)) byRepository.set(common, [wanted]);
    }
    for (const [common, group] of byRepository) this.#extractAll(`${common}/objects`, group);
    for (const wanted of remaining()) wanted.version = { ...wanted.version, state: "lost" };
  }

  *remove(): Task {
    for (const name of tryOrUndefined(() => readdirSync(`${this.#directory}/objects`)) ?? []) {
      rmSync(`${this.#directory}/objects/${name}`, { recursive: true, force: true });
      yield;
    }
    rmSync(this.#directory, { recursive: true, force: true });
  }

  #linkOf(path: string): string {
    return `${this.#directory}/objects/${nameOf(parentOf(path))}/${nameOf(path)}`;
  }

  /** What a command has just destroyed may take the store past its limit, until the next change. */
  hasRoom(size: number): boolean {
    return this.store.bytes + size <= 1.5 * this.store.settings.retainBytes && this.store.hasRoomOnDisk(size);
  }

  #settle(wanted: Wanted, id: string): void {
    this.store.objects.added?.add(id);
    wanted.version = { ...wanted.version, id, state: "saved" };
  }

  #extractAll(objectDirectory: string, all: readonly Wanted[]): void {
    let [batch, bytes]: [Wanted[], number] = [[], 0];
    for (const wanted of all) {
      bytes += wanted.version.size;
      if (batch.push(wanted) < BATCH.files && bytes < BATCH.bytes && wanted !== all.at(-1)) continue;
      if (this.hasRoom(bytes)) this.store.tryWrite(() => this.#extract(objectDirectory, batch));
      else for (const other of batch) other.version = { ...other.version, state: "no_space" };
      [batch, bytes] = [[], 0];
    }
  }

  #extract(objectDirectory: string, batch: readonly Wanted[]): void {
    mkdirSync(`${this.#directory}/refs`, { recursive: true });
    writeFileSync(`${this.#directory}/HEAD`, "ref: refs/heads/none\n");
    const temporary = this.store.objects.temporaryPath();
    withDescriptor(openSync(temporary, "wx+"), (output) => {
      rmSync(temporary);
      spawnSync("git", ["cat-file", "--batch", "--buffer"], {
        cwd: "/",
        env: { ...GIT_VARIABLES, GIT_DIR: this.#directory, GIT_OBJECT_DIRECTORY: objectDirectory },
        input: batch.map(({ version }) => `${version.id}\n`).join(""),
        stdio: ["pipe", output, "ignore"],
        timeout: GIT_TIMEOUT_MS,
        killSignal: "SIGKILL",
      });
      const buffer = Buffer.alloc(MAX_HEADER_BYTES);
      let position = 0;
      for (const wanted of batch) {
        const text = buffer.toString("latin1", 0, readSync(output, buffer, 0, buffer.length, position));
        const [header, size] = /^\w+ (?:\w+ (\d+)|missing)\n/.exec(text) ?? [];
        if (!header) return;
        position += header.length;
        if (size === undefined) continue;
        this.#adopt(wanted, output, position, Number(size));
        position += Number(size) + 1;
      }
    });
  }

  /** Git does not check a blob against its id, and a command may have changed the object. */
  #adopt(wanted: Wanted, source: number, position: number, size: number): void {
    const { objects } = this.store;
    const { version } = wanted;
    const id = size <= version.size ? finish(objects.addFrom(source, size, position)) : undefined;
    if (id === undefined || id !== version.id) return;
    if (size === version.size) {
      this.#settle(wanted, id);
      return;
    }
    const withCrlf = Buffer.from(objects.read(id)?.toString("latin1").replace(/\r?\n/g, "\r\n") ?? "", "latin1");
    if (withCrlf.length === version.size) this.#settle(wanted, objects.add(withCrlf));
  }
}
