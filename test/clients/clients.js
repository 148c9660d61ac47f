// For each client: what points it at the mock and skips its first-run questions, and how its model calls each tool.
import { stringify } from "smol-toml";

export const API_KEY = "dummy-key-7c1f0e5a9b3d4862a0e1f7c5";

const json = JSON.stringify;
const call = (name, input) => ({ name, input });
const loadedNames = (tools) => tools.filter((tool) => !tool.defer_loading).map(({ name }) => name);

const claudeCode = {
  package: "@anthropic-ai/claude-code",
  program: "claude",
  keyVariable: "ANTHROPIC_API_KEY",
  // Without IS_SANDBOX, root may not turn its prompts off.
  env: (url) => ({ ANTHROPIC_BASE_URL: url, CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1", IS_SANDBOX: "1" }),
  homeFiles: (_url, workspace) => ({
    ".claude.json": json({
      hasCompletedOnboarding: true,
      customApiKeyResponses: { approved: [API_KEY.slice(-20)] },
      projects: { [workspace]: { hasTrustDialogAccepted: true } },
    }),
    ".claude/settings.json": json({ skipDangerousModePermissionPrompt: true }),
  }),
  headless: (prompt) => ["-p", prompt],
  noPrompts: ["--dangerously-skip-permissions"],
  ready: /❯/,
  toolNames: loadedNames,
  shellTools: ["Bash", "PowerShell", "Monitor"],
  mcp: (server, tool, input) => call(`mcp__${server}__${tool}`, input),
  shell: (command) => call("Bash", { command }),
  read: (file_path) => call("Read", { file_path }),
  write: (file_path, content) => call("Write", { file_path, content }),
  overwrite: (path, content) => [claudeCode.read(path), claudeCode.write(path, content)],
  fetch: (url) => call("WebFetch", { url, prompt: "Summarise it." }),
};

// Codex's model reaches its tools from JavaScript.
const codexCall = (tool, input) =>
  `try { text(await tools.${tool}(${json(input)})); } catch (error) { text(\`\${error}\`); }`;
const inExec = (...calls) => call("exec", ['// @exec: {"yield_time_ms": 60000}', ...calls].join("\n"));
const patch = (change) => codexCall("apply_patch", `*** Begin Patch\n*** ${change}\n*** End Patch`);

const codex = {
  package: "@openai/codex",
  program: "codex",
  keyVariable: "OPENAI_API_KEY",
  env: () => ({}),
  homeFiles: (url, workspace) => ({
    ".codex/config.toml": stringify({
      model_provider: "mock",
      model_providers: {
        mock: { name: "mock", base_url: `${url}/v1`, env_key: "OPENAI_API_KEY", wire_api: "responses" },
      },
      projects: { [workspace]: { trust_level: "trusted" } },
    }),
  }),
  headless: (prompt) => ["exec", prompt],
  noPrompts: ["--dangerously-bypass-approvals-and-sandbox"],
  noPromptsInSandbox: [],
  ready: /›/,
  toolNames: (tools) =>
    tools.flatMap(({ name, description = "" }) => [name, ...(description.match(/(?<=^### `)\w+/gm) ?? [])]),
  shellTools: ["exec_command", "write_stdin", "shell", "shell_command", "local_shell"],
  mcp: (server, tool, input) => inExec(codexCall(`mcp__${server}__${tool}`, input)),
  shell: (cmd) => inExec(codexCall("exec_command", { cmd, yield_time_ms: 30_000 })),
  // It has no tool for reading text, but a patch that moves a file reads it.
  read: (path) =>
    inExec(
      patch(`Update File: ${path}\n*** Move to: moved.txt\n@@\n+`),
      codexCall("exec_command", { cmd: "cat moved.txt" }),
    ),
  write: (path, content) => inExec(patch(`Add File: ${path}\n${content.trimEnd().replace(/^/gm, "+")}`)),
  overwrite: (path, content) => [codex.write(path, content)],
};

const gemini = {
  package: "@google/gemini-cli",
  program: "gemini",
  keyVariable: "GEMINI_API_KEY",
  // With a model named, it asks no other model to choose one.
  env: (url) => ({ GOOGLE_GEMINI_BASE_URL: url, GEMINI_MODEL: "gemini-2.5-pro" }),
  homeFiles: (_url, workspace) => ({
    ".gemini/settings.json": json({ security: { auth: { selectedType: "gemini-api-key" } } }),
    ".gemini/trustedFolders.json": json({ [workspace]: "TRUST_FOLDER" }),
  }),
  headless: (prompt) => ["-p", prompt],
  noPrompts: ["--yolo"],
  /** Its file tools keep to the folders that it is given. */
  reach: (folder) => ["--include-directories", folder],
  ready: /Type your message/,
  toolNames: loadedNames,
  shellTools: ["run_shell_command"],
  mcp: (server, tool, input) => call(`mcp_${server}_${tool}`, input),
  shell: (command) => call("run_shell_command", { command }),
  read: (file_path) => call("read_file", { file_path }),
  write: (file_path, content) => call("write_file", { file_path, content }),
  overwrite: (path, content) => [gemini.write(path, content)],
  fetch: (url) => call("web_fetch", { url }),
  /** In a sandbox, names resolve to addresses in 198.18.0.0/15, which it takes for private. */
  fetchRefusal: /blocked or private host/,
};

const opencode = {
  package: "opencode-ai",
  program: "opencode",
  keyVariable: "ANTHROPIC_API_KEY",
  env: () => ({}),
  homeFiles: (url) => ({
    ".config/opencode/opencode.json": json({
      model: "anthropic/claude-sonnet-4-5",
      provider: { anthropic: { options: { baseURL: `${url}/v1` } } },
    }),
  }),
  headless: (prompt) => ["run", prompt],
  noPrompts: ["--auto"],
  ready: /Ask anything/,
  toolNames: loadedNames,
  shellTools: ["bash"],
  mcp: (server, tool, input) => call(`${server}_${tool}`, input),
  shell: (command) => call("bash", { command, description: "A scripted command" }),
  read: (filePath) => call("read", { filePath }),
  write: (filePath, content) => call("write", { filePath, content }),
  overwrite: (path, content) => [opencode.read(path), opencode.write(path, content)],
  fetch: (url) => call("webfetch", { url, format: "text" }),
};

/** Under the names that `ptygate setup` takes. */
export const CLIENTS = { "claude-code": claudeCode, codex, gemini, opencode };
