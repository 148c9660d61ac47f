import type { Foreground } from "../channel.js";
import type { ShellIntegration } from "../open/launch.js";
import type { Output } from "../output/output.js";
import { dialectOf, isInteractiveShell, isMultiplexer } from "./dialects.js";

const QUESTION = /[[(]y\/n[\])]|[?:]\s*$/i;
const SHELL_PROMPT = /[$#%❯] $/;

/** Distinguishes the driven shell from other processes, and from a shell that has replaced it. */
export class ShellIdentity {
  /** The `Channel.image` of the process that loaded the hooks, if it is visible. */
  image: string | undefined;
  mayHaveLostHooks = false;

  constructor(
    private readonly integration: Pick<ShellIntegration, "argv" | "local">,
    private readonly output: Output,
    private readonly imageNow: () => string | undefined,
  ) {}

  /** Whether a process is this shell, with its hooks, or a fork of it. */
  is(argv: readonly string[], image: string | undefined): boolean {
    return !this.mayHaveLostHooks && this.isSameProgram(argv, image);
  }

  /** The foreground's programs without this shell and its subshells, which read no commands while one runs. */
  othersIn({ programs, images }: Foreground): Foreground["programs"] {
    return programs.filter((argv, at) => !this.is(argv, images[at]));
  }

  /** Whether the first process is a shell that waits at a prompt without the hooks. */
  canAdopt({ root, programs: [argv = []] }: Foreground): boolean {
    if (root !== "reading" || !isInteractiveShell(argv) || !dialectOf(argv[0] ?? "")) return false;
    return this.mayHaveLostHooks || !(this.isSameProgram(argv, this.imageNow()) || QUESTION.test(this.output.lastLine));
  }

  /** From here on, the first process counts as this shell. */
  adopt(): void {
    this.mayHaveLostHooks = false;
    this.image = this.imageNow();
  }

  /** The shell or multiplexer that the start-up files launched instead of finishing, if it cannot be driven. */
  replacementShellIn(foreground: Foreground): string | undefined {
    const { lastLine } = this.output;
    if (QUESTION.test(lastLine)) return undefined;
    if (!this.integration.local) {
      const isInShell = SHELL_PROMPT.test(lastLine) || lastLine.endsWith("> ") || this.output.screen.alternate;
      return isInShell ? "program" : undefined;
    }
    // At a prompt this shell counts too: its hooks did not load.
    const programs = SHELL_PROMPT.test(lastLine) ? foreground.programs : this.othersIn(foreground);
    return programs.find((argv) => isInteractiveShell(argv) || isMultiplexer(argv))?.[0];
  }

  private isSameProgram(argv: readonly string[], image: string | undefined): boolean {
    return this.image ? image === this.image : argv.join() === this.integration.argv.join();
  }
}
