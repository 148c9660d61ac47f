import { printable } from "../../../common/text/printable.js";
import type { ProgramSpec } from "../../../sandbox/supervisor/launch-plan.js";
import type { Channel, ExitDetails, Foreground, LineModes, TerminalSize } from "../../channel.js";
import { MarkParser, newNonce, openerOf } from "../../shell/marks.js";
import { openPty } from "../pty/pty-channel.js";
import { UNSEEN_FOREGROUND } from "../remote-channel.js";
import { sshFailed } from "./ssh-errors.js";

/** One of ssh's own questions that only a human may answer. */
export interface SshQuestion {
  readonly text: string;
  answer(isYes: boolean): void;
}

export interface SshConnectOptions {
  readonly host: string;
  readonly program: ProgramSpec;
  /** The nonce of the marks of integration/askpass.sh. */
  readonly askNonce: string;
  /** Lines of sh for the remote host, which end the login with `linked` or `fail WORD`. Absent for a host's own console. */
  readonly script?: readonly string[];
  askHuman(question: SshQuestion): void;
}

export interface PersistentSession {
  readonly session: string;
  readonly name: string;
  /** `old`: the session must exist, and is rejoined. `new`: it must not exist. */
  readonly expects?: "old" | "new";
  /** The ssh command with which a person reaches the host. */
  readonly sshWords: readonly string[];
}

export interface ConnectionListener {
  loginOutput(bytes: Buffer): void;
  loggedIn(word: string): void;
  data(bytes: Buffer): void;
  exit(exitCode: number, details?: ExitDetails): void;
}

/** The name under which ssh's own password prompt appears as a foreground program. */
export const LOGIN_READER = "ssh-login";

/** How OpenSSH starts a request for a secret. It puts `(user@host)` before any prompt that a server sends. */
const FOR_SECRET = /^(?:\(\S+@\S+\) |\S+@\S+'s password: $|Enter (?:passphrase|PIN) for )/;
const FOR_CONSENT = /yes\/no|['"]yes['"]|continue connecting|key fingerprint/i;

/** In doubt a question goes to a human, where a wrong guess only fails the login. */
export const isForHuman = (question: string): boolean => !FOR_SECRET.test(question) && FOR_CONSENT.test(question);

const MAX_LOGIN_OUTPUT_CHARS = 4096;
const MAX_PASSWORD_CHARS = 1000;

/**
 * One ssh process. Until the login is over nothing that is typed reaches it, except one line for each password that it
 * asks for. So no keys can answer its question about a host's key.
 */
export class SshConnection {
  readonly channel: Channel;
  isLoggedIn = false;
  private printed = "";
  private remoteError: string | undefined;
  private prompts = 0;
  /** The line so scriptMarks, while a password is asked for. */
  private password: string | undefined;

  constructor(
    private readonly options: SshConnectOptions,
    size: TerminalSize,
    private readonly listener: ConnectionListener,
  ) {
    const nonce = newNonce();
    const mark = (word: string): string => `printf "\\033]${openerOf(nonce)};%s${nonce}\\007" ${word}`;
    const script = options.script && [
      `linked() { ${mark('"L$1"')}; }`,
      `fail() { ${mark('"F$1"')}; exit 1; }`,
      ...options.script,
    ];
    const scriptText = script?.join("\n") ?? "";
    // The login shell may be any shell, so it gets one word that all parse alike. The rest must not show in `ps`.
    const bootstrap = `exec sh -c 'modes=$(stty -g); stty raw -echo; ${mark("R")}; eval "$(dd bs=1 count=${Buffer.byteLength(scriptText)} 2>/dev/null)"'`;
    let isSent = false;
    const scriptMarks = new MarkParser(nonce, {
      text: (bytes) => (this.isLoggedIn ? listener.data(bytes) : this.show(bytes)),
      mark: (kind, word) => {
        if (kind === "R" && !isSent) this.channel.write(scriptText);
        isSent ||= kind === "R";
        if (kind === "F") this.remoteError = word;
        if (kind === "L") this.finishLogin(word);
      },
    });
    const askpassMarks = new MarkParser(options.askNonce, {
      text: (bytes) => scriptMarks.write(bytes),
      mark: this.onAskpassMark.bind(this),
    });
    const data = (bytes: Buffer): void => {
      const wasLoggedIn = this.isLoggedIn;
      if (wasLoggedIn) listener.data(bytes);
      else askpassMarks.write(bytes);
      if (this.isLoggedIn && !wasLoggedIn) for (const parser of [askpassMarks, scriptMarks]) parser.end();
    };
    const exit = (exitCode: number): void => {
      this.password = undefined;
      listener.exit(
        exitCode,
        this.isLoggedIn ? undefined : { error: sshFailed(options.host, this.printed, this.remoteError) },
      );
    };
    const { argv, cwd, env } = options.program;
    this.channel = openPty({ argv: script ? [...argv, bootstrap] : argv, cwd, env }, size, { data, exit });
  }

  /** Handles input until the login is over. */
  typeAtLogin(text: string): void {
    if (text.includes("\x03")) this.channel.write("\x03");
    if (this.password === undefined || text.includes("\x03")) return;
    const [line = "", rest] = text.split(/[\r\n]/, 2);
    this.password = (this.password + line.replace(/[\x00-\x1f]/g, "")).slice(0, MAX_PASSWORD_CHARS);
    if (rest === undefined) return;
    this.channel.write(`${this.password}\n`);
    this.password = undefined;
    queueMicrotask(() => this.show(Buffer.from("\r\n")));
  }

  get loginForeground(): Foreground {
    if (this.password === undefined) return { ...UNSEEN_FOREGROUND, activity: "busy" };
    return {
      ...UNSEEN_FOREGROUND,
      activity: "reading",
      programs: [[LOGIN_READER, this.options.host]],
      wakeups: `${this.prompts}`,
    };
  }

  get loginModes(): LineModes | undefined {
    return this.password === undefined ? undefined : { echo: false, canonical: true };
  }

  private finishLogin(word: string): void {
    if (this.isLoggedIn) return;
    this.isLoggedIn = true;
    this.password = undefined;
    this.listener.loggedIn(word);
  }

  private show(bytes: Buffer): void {
    this.printed = (this.printed + bytes.toString()).slice(-MAX_LOGIN_OUTPUT_CHARS);
    this.listener.loginOutput(bytes);
  }

  private onAskpassMark(kind: string, payload: string): void {
    const text = payload.replaceAll("\r\n", "\n");
    const shown = text.split("\n").map(printable).join("\r\n");
    this.password = undefined;
    if (kind === "L") this.finishLogin("");
    else if (kind === "N") this.show(Buffer.from(`${shown}\r\n`));
    else if (kind === "Y" || isForHuman(text)) {
      const turn = ++this.prompts;
      const answer = (isYes: boolean): void => {
        if (turn === this.prompts++ && !this.isLoggedIn) this.channel.write(isYes ? "yes\n" : "no\n");
      };
      this.options.askHuman({ text, answer });
    } else {
      this.prompts++;
      this.password = "";
      this.show(Buffer.from(shown));
    }
  }
}
