import { basename, dirname } from "node:path/posix";
import {
  forEachChild,
  type ParameterExpansionPart,
  parse,
  type Word as Source,
  type SyntaxNode,
  type WordPart,
} from "unbash";
import { escapeGlob, outlineOf } from "../pathname-globs.js";
import { hasGap, isUnknown, NAME, SOME, UNKNOWN, unknownFrom, type Word } from "../word.js";
import { braceChoices } from "./braces.js";
import { applyParameterOperation } from "./parameter-operations.js";
import { deeper, type Scope } from "./scope.js";
import type { WalkContext } from "./shell-environment.js";
import { itemsOf, type State, withVariable } from "./state.js";

/** `loose` is the value of an unquoted expansion, which is split and globbed. `break` ends a word of `"$@"`. */
interface Piece {
  readonly kind: "fixed" | "glob" | "loose" | "break";
  readonly text: string;
  readonly content?: string;
  /** This glob matches more than the shell's original would. */
  readonly isWidened?: boolean;
}

const fixed = (text: string): Piece => ({ kind: "fixed", text });
const BREAK: Piece = { kind: "break", text: " " };
const textOf = (pieces: readonly Piece[]): string => pieces.map((piece) => piece.text).join("");
const globOf = (pieces: readonly Piece[]): string =>
  pieces.map(({ kind, text }) => (kind === "fixed" ? escapeGlob(text) : text)).join("");

const TILDE = /^((?:[A-Za-z_]\w*=)?)~([\w.+-]*)(?=\/|$)/;
// zsh treats `$=x`, `$x:h` and `$x[1]` as expansions, and runs the code in the glob qualifiers `(e:code:)` and
// `(+code)`.
const ZSH_EXPANSION = /(?<!\\)\$[~=^]/;
const ZSH_MODIFIER = /^(:([aAehlPQrtu](?![\w-])|g?s[^\w\s-])|\[-?\d+(,-?\d+)?\])/;
const ZSH_QUALIFIER = /^[^|]*?(e[^\w\s|.*-]|\+\w)/;

/** Expands the words of one command, and walks the commands inside them. `${x:=y}` may change `state`. */
export class Expansion {
  constructor(
    readonly context: WalkContext,
    public state: State,
    public scope: Scope,
  ) {}

  /** The arguments that one word becomes. */
  words(source: Source): Word[] {
    const parts = source.parts;
    if (!parts && !/[~$]/.test(source.text)) {
      this.context.budget.spend(8 + source.text.length);
      return [{ text: source.value }];
    }
    for (const [at, part] of parts?.entries() ?? []) {
      const choices = part.type === "BraceExpansion" ? braceChoices(part.text, this.context.budget) : undefined;
      if (parts && choices) return this.braced(parts.slice(0, at), choices, parts.slice(at + 1));
    }
    return this.split(this.pieces(source));
  }

  private braced(before: readonly WordPart[], choices: readonly string[], after: readonly WordPart[]): Word[] {
    const [head, tail] = [before, after].map((some) => some.map(({ text }) => text).join(""));
    return this.inside({ nested: true }, () =>
      choices.flatMap((choice) => {
        const text = head + choice + tail;
        this.context.budget.spend(24 + text.length);
        const command = parse(`: ${text.replace(/^#/, "\\#")}`).commands[0]?.command;
        if (command?.type !== "Command") return [{ text: UNKNOWN }];
        return command.args.flatMap((word) => (word.type === "Word" ? this.words(word) : []));
      }),
    );
  }

  /** Expands a word in a context where the shell neither splits nor globs. */
  text(source: Source): string {
    return textOf(this.pieces(source));
  }

  /** Expands the parts of a heredoc or a double-quoted string. */
  quoted(parts: readonly WordPart[]): string {
    return textOf(this.ofParts(parts, true));
  }

  /** Walks the commands inside an arithmetic or test expression, and returns its words. */
  search(root: SyntaxNode): string[] {
    const words: string[] = [];
    const open = [root];
    for (let node = open.pop(); node; node = open.pop()) {
      this.context.budget.spend(4);
      if (node.type === "Word") words.push(this.text(node));
      else if (node.type === "ArithmeticWord") words.push(node.parts ? this.quoted(node.parts) : node.value);
      else if (node.type === "ArithmeticCommandExpansion") this.context.substitute(node.script, this.state, this.scope);
      else forEachChild(node, (child) => open.push(child));
    }
    for (const word of words) this.checkSubscript(word);
    return words;
  }

  /** Arithmetic evaluates the subscript in a value such as `a[$(code)]`, however it was quoted. */
  checkSubscript(text: string): void {
    if (/\w\[[^\][]*(\$\(|`)/.test(text)) this.context.environment.report("unknown-code", this.scope);
  }

  private noteEdit(values: readonly string[]): void {
    this.context.hasEditedSummary ||= values.some((value) => value.includes(SOME));
  }

  private inside<T>(changes: Partial<Scope>, read: () => T): T {
    const outer = this.scope;
    this.scope = deeper(outer, changes);
    const result = read();
    this.scope = outer;
    return result;
  }

  private pieces(source: Source): Piece[] {
    const { parts } = source;
    const pieces = parts
      ? this.ofParts(parts, false)
      : [fixed(ZSH_EXPANSION.test(source.text) ? UNKNOWN : source.value)];
    const [prefix, name = "", user = ""] = TILDE.exec(source.text) ?? [];
    const first = pieces[0]?.text;
    if (prefix && first?.startsWith(prefix))
      pieces[0] = fixed(name + this.tildeDirectory(user) + first.slice(prefix.length));
    this.context.budget.spend(pieces.reduce((units, piece) => units + 8 + piece.text.length, 0));
    return pieces;
  }

  private tildeDirectory(user: string): string {
    const variable = user === "" ? "HOME" : user === "+" ? "PWD" : user === "-" ? "OLDPWD" : undefined;
    if (variable) return itemsOf(this.state, variable)[0] ?? "";
    const { home } = this.context.environment;
    if (user === basename(home)) return home;
    if (!/^[a-z_]/i.test(user)) return UNKNOWN;
    return user === "root" ? "/root" : `${dirname(home) === "/Users" ? "/Users" : "/home"}/${user}`;
  }

  private ofParts(parts: readonly WordPart[], quoted: boolean): Piece[] {
    return parts.flatMap((part, at) =>
      parts[at - 1]?.type === "SimpleExpansion" && ZSH_MODIFIER.test(part.text)
        ? fixed(UNKNOWN)
        : this.ofPart(part, quoted),
    );
  }

  private ofPart(part: WordPart, quoted: boolean): Piece | Piece[] {
    switch (part.type) {
      case "Literal":
        return fixed(!quoted && ZSH_EXPANSION.test(part.text) ? UNKNOWN : part.value);
      case "SingleQuoted":
        return fixed(part.value);
      case "AnsiCQuoted":
        // sh ends the quote at `\'`, and runs what follows as code.
        if (/\\'[^']*[;&|`]/.test(part.text)) this.context.environment.report("unknown-code", this.scope);
        return fixed(part.value.split("\0", 1)[0] ?? "");
      case "DoubleQuoted":
      case "LocaleString":
        return part.parts.length > 0 ? this.ofParts(part.parts, true) : fixed("");
      case "Glob":
        return { kind: "glob", text: part.parts ? `[${this.quoted(part.parts)}]` : part.text };
      case "ExtendedGlob":
        if (ZSH_QUALIFIER.test(part.pattern)) this.context.environment.report("unknown-code", this.scope);
        if (part.parts) this.inside({}, () => this.quoted(part.parts ?? []));
        if (/^[^|]*?:[a-zA-Z](:|$|\W)/.test(part.pattern) && !part.pattern.includes("[:")) return fixed(UNKNOWN);
        return { kind: "glob", text: part.pattern.startsWith(".") ? ".*" : "*", isWidened: true };
      case "BraceExpansion":
        return fixed(part.parts ? `{${this.quoted(part.parts)}}` : part.text);
      case "SimpleExpansion":
        return this.ofItems(this.lookUp(part.text.slice(1)), quoted, part.text === "$*");
      case "ParameterExpansion":
        return this.inside({}, () => this.ofParameter(part, quoted));
      case "CommandExpansion": {
        const output = this.context.substitute(part.script, this.state, this.scope);
        let end = output.length;
        while (output[end - 1] === "\n") end--;
        return this.ofItems([output.slice(0, end)], quoted);
      }
      case "ProcessSubstitution": {
        const scope = part.operator === ">" ? { ...this.scope, stdin: UNKNOWN } : this.scope;
        return { ...fixed("/dev/fd/63"), content: this.context.substitute(part.script, this.state, scope) };
      }
      case "ArithmeticExpansion":
        this.inside({}, () => this.search(part));
        return fixed(NAME);
    }
  }

  private ofItems(items: readonly string[], quoted: boolean, joined = false): Piece[] {
    for (const item of items) this.context.budget.spend(1 + item.length);
    if (!quoted || joined) return [{ kind: quoted ? "fixed" : "loose", text: items.join(" ") }];
    return items.flatMap((item, at) => (at === 0 ? [fixed(item)] : [BREAK, fixed(item)]));
  }

  private lookUp(name: string, index?: string): readonly string[] {
    if (name === "@" || name === "*") return itemsOf(this.state, "@");
    if (/^[1-9]\d*$/.test(name)) {
      this.noteEdit(itemsOf(this.state, "@"));
      const leading = itemsOf(this.state, "@").slice(0, Number(name));
      return [leading.some(isUnknown) ? unknownFrom(...leading) : (leading[Number(name) - 1] ?? "")];
    }
    const items = itemsOf(this.state, name);
    // bash counts from 0 and gives the first item for a bare name; zsh counts from 1 and gives all.
    if (index === undefined || index === "@" || index === "*") return items;
    return [items.every((item) => /^\w[\w.-]*$/.test(item)) ? NAME : unknownFrom(items[0])];
  }

  private ofParameter(part: ParameterExpansionPart, quoted: boolean): Piece[] {
    const { operation, parameter, prefix } = part;
    const index = part.index && this.text(part.index);
    let items = this.lookUp(parameter, index);
    if (operation) {
      this.noteEdit(items);
      const operands: Piece[][] = [];
      forEachChild(operation, (child) => child.type === "Word" && operands.push(this.pieces(child)));
      const [first = [], second = []] = operands;
      const isPattern = operation.type === "Remove" || operation.type === "Replace";
      const operand = isPattern ? globOf(first) : textOf(first);
      if (operation.type === "Unknown" || (operation.type === "Transform" && operand === "P")) {
        this.context.environment.report("unknown-code", this.scope);
      }
      if (isPattern) this.context.budget.spend(items.length * 64);
      // `${TMPDIR:-x}` is assumed to be a temporary directory, like the output of mktemp.
      if (parameter === "TMPDIR" && operation.operator.endsWith("-") && !this.state.variables.has(parameter))
        items = [operand];
      const slicesList = operation.type === "Slice" && (index !== undefined || /[@*]/.test(parameter));
      items = slicesList
        ? [UNKNOWN]
        : (items.length > 0 ? items : [""]).map((item) =>
            applyParameterOperation(item, operation, operand, textOf(second), this.context.budget),
          );
      if (operation.operator.endsWith("=")) {
        this.context.environment.assign(parameter, operand, this.state, this.scope);
        this.state = withVariable(this.state, parameter, items);
      }
    }
    if (prefix) items = [prefix === "#" ? NAME : UNKNOWN];
    return this.ofItems(items, quoted, parameter === "*" || index === "*");
  }

  private split(pieces: readonly Piece[]): Word[] {
    const separators = this.state.variables.get("IFS")?.items[0] ?? " \t\n";
    if (/\S/.test(separators)) this.noteEdit(pieces.map(({ text }) => text));
    const fields: Piece[][] = [[]];
    for (const piece of pieces) {
      if (piece.kind === "break") fields.push([]);
      else if (piece.kind !== "loose") fields.at(-1)?.push(piece);
      else if (
        hasGap(separators) ||
        this.context.budget.exceeds("separators", separators.length, separators.length * piece.text.length)
      )
        fields.at(-1)?.push(fixed(unknownFrom(piece.text)));
      else {
        let texts = [piece.text];
        for (const separator of separators) texts = texts.flatMap((text) => text.split(separator));
        this.context.budget.spend(8 * texts.length);
        for (const [at, text] of texts.entries()) {
          if (at > 0) fields.push([]);
          if (text) fields.at(-1)?.push(/[*?[]/.test(text) ? { kind: "glob", text } : fixed(text));
        }
      }
    }
    return fields.filter((field) => field.length > 0).flatMap((field) => this.globbed(field));
  }

  private globbed(field: readonly Piece[]): Word[] {
    const text = textOf(field);
    if (!field.some((piece) => piece.kind === "glob")) return [{ text, content: field[0]?.content }];
    const glob = globOf(field);
    const pattern = outlineOf(glob);
    if (!pattern.includes(SOME)) return [{ text }];
    const { paths, complete } = this.context.globber.matches(glob, this.scope.host ? [] : this.state.cwds);
    const isExact = !field.some((piece) => piece.isWidened) && !/\[:\w+:\]/.test(glob);
    const listing = { kind: "glob", glob, isExact } as const;
    if (paths.length === 0) return [{ text, pattern, listing }];
    return [...paths, ...(complete ? [] : [pattern])].map((path) => ({ text: path, pattern, listing }));
  }
}
