import type { TerminalSize } from "../../../common/terminal-size.js";
import { printable } from "../../../common/text/printable.js";
import type { ProgramSpec } from "../../../sandbox/supervisor/launch-plan.js";
import type { Channel, ChannelListener, ExitDetails, Foreground, LineModes } from "../../channel.js";
import { MarkParser, newNonce, openerOf } from "../../shell/marks.js";
import { openPty } from "../pty/pty-channel.js";
import { RemoteChannel, UNSEEN_FOREGROUND } from "../remote-channel.js";
import { sshFailed } from "./ssh-errors.js";

/** One of ssh's own questions that only a human may answer. */
export interface SshQuestion {
  readonly text: string;
  answer(isYes: boolean): void;
}

export interface SshLogin {
  readonly host: string;
  readonly program: ProgramSpec;
  /** The nonce of the marks of integration/askpass.sh. */
  readonly askNonce: string;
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
 * The base of both SSH channels: one ssh process and its login. Until the login is over nothing that is typed reaches
 * ssh, except one line for each password that it asks for. So no keys can answer its question about a host's key.
 */
export abstract class SshConnection extends RemoteChannel {
  readonly mayCutLines: boolean = true;
  protected readonly ssh: Channel;
  protected isLoggedIn = false;
  private printed = "";
  private remoteError: string | undefined;
  private prompts = 0;
  /** The line so far, while a password is asked for. */
  private password: string | undefined;

  /** `lines` of sh run on the host, and end the login with `linked WORD` or `fail WORD`. A host's console gets none. */
  constructor(
    protected readonly login: SshLogin,
    lines: readonly string[] | undefined,
    size: TerminalSize,
    protected readonly listener: ChannelListener,
  ) {
    super();
    const nonce = newNonce();
    const mark = (word: string): string => `printf "\\033]${openerOf(nonce)};%s${nonce}\\007" ${word}`;
    const script = lines && [`linked() { ${mark('"L$1"')}; }`, `fail() { ${mark('"F$1"')}; exit 1; }`, ...lines];
    const scriptText = script?.join("\n") ?? "";
    // The login shell may be any shell, so it gets one word that all parse alike. The rest must not show in `ps`.
    const bootstrap = `exec sh -c 'modes=$(stty -g); stty raw -echo; ${mark("R")}; eval "$(dd bs=1 count=${Buffer.byteLength(scriptText)} 2>/dev/null)"'`;
    // The script's marks: R, ready for the script; L, logged in; F, failed.
    let isSent = false;
    const scriptMarks = new MarkParser(nonce, {
      text: (bytes) => (this.isLoggedIn ? this.onData(bytes) : this.show(bytes)),
      mark: (letter, word) => {
        if (letter === "R" && !isSent) this.sendScript(scriptText);
        isSent ||= letter === "R";
        if (letter === "F") this.remoteError = word;
        if (letter === "L") this.finishLogin(word);
      },
    });
    const askpassMarks = new MarkParser(login.askNonce, {
      text: (bytes) => scriptMarks.write(bytes),
      mark: this.onAskpassMark.bind(this),
    });
    const data = (bytes: Buffer): void => {
      const wasLoggedIn = this.isLoggedIn;
      if (wasLoggedIn) this.onData(bytes);
      else askpassMarks.write(bytes);
      if (this.isLoggedIn && !wasLoggedIn) for (const parser of [askpassMarks, scriptMarks]) parser.end();
    };
    const exit = (exitCode: number): void => {
      this.password = undefined;
      const failure = this.isLoggedIn ? undefined : { error: sshFailed(login.host, this.printed, this.remoteError) };
      this.onExit(exitCode, failure);
    };
    const { argv, cwd, env } = login.program;
    this.ssh = openPty({ argv: script ? [...argv, bootstrap] : argv, cwd, env }, size, { data, exit });
  }

  protected abstract onLogin(word: string): void;
  protected abstract onData(bytes: Buffer): void;
  protected abstract onExit(exitCode: number, loginFailure?: ExitDetails): void;
  protected abstract send(text: string): void;

  protected sendScript(script: string): void {
    this.ssh.write(script);
  }

  get isConnecting(): boolean {
    return !this.isLoggedIn;
  }

  write(text: string): void {
    if (this.isLoggedIn) this.send(text);
    else this.typeAtLogin(text);
  }

  drain(): void {
    this.ssh.drain();
  }

  setPaused(paused: boolean): void {
    this.ssh.setPaused(paused);
  }

  private typeAtLogin(text: string): void {
    if (text.includes("\x03")) this.ssh.write("\x03");
    if (this.password === undefined || text.includes("\x03")) return;
    const [line = "", rest] = text.split(/[\r\n]/, 2);
    this.password = (this.password + line.replace(/[\x00-\x1f]/g, "")).slice(0, MAX_PASSWORD_CHARS);
    if (rest === undefined) return;
    this.ssh.write(`${this.password}\n`);
    this.password = undefined;
    queueMicrotask(() => this.show(Buffer.from("\r\n")));
  }

  override foreground(): Foreground {
    if (this.isLoggedIn) return UNSEEN_FOREGROUND;
    if (this.password === undefined) return { ...UNSEEN_FOREGROUND, activity: "busy" };
    const programs = [[LOGIN_READER, this.login.host]];
    return { ...UNSEEN_FOREGROUND, activity: "reading", programs, wakeups: `${this.prompts}` };
  }

  override async lineModes(): Promise<LineModes | undefined> {
    return this.password === undefined ? undefined : { echo: false, canonical: true };
  }

  private finishLogin(word: string): void {
    if (this.isLoggedIn) return;
    this.isLoggedIn = true;
    this.password = undefined;
    this.onLogin(word);
  }

  private show(bytes: Buffer): void {
    this.printed = (this.printed + bytes.toString()).slice(-MAX_LOGIN_OUTPUT_CHARS);
    this.listener.data(bytes);
  }

  /** L: logged in. N: a notice. Y: a yes-or-no question. A: any other prompt. */
  private onAskpassMark(letter: string, payload: string): void {
    const text = payload.replaceAll("\r\n", "\n");
    const shown = text.split("\n").map(printable).join("\r\n");
    this.password = undefined;
    if (letter === "L") this.finishLogin("");
    else if (letter === "N") this.show(Buffer.from(`${shown}\r\n`));
    else if (letter === "Y" || isForHuman(text)) {
      const turn = ++this.prompts;
      const answer = (isYes: boolean): void => {
        if (turn === this.prompts++ && !this.isLoggedIn) this.ssh.write(isYes ? "yes\n" : "no\n");
      };
      this.login.askHuman({ text, answer });
    } else {
      this.prompts++;
      this.password = "";
      this.show(Buffer.from(shown));
    }
  }
}
