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
};

/** Codex's model reaches its tools from JavaScript. */
const viaExec = (tool, input) =>
  call("exec", `// @exec: {"yield_time_ms": 60000}\ntext(await tools.${tool}(${json(input)}))`);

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
  ready: /›/,
  toolNames: (tools) =>
    tools.flatMap(({ name, description = "" }) => [name, ...(description.match(/(?<=^### `)\w+/gm) ?? [])]),
  shellTools: ["exec_command", "write_stdin", "shell", "shell_command", "local_shell"],
  mcp: (server, tool, input) => viaExec(`mcp__${server}__${tool}`, input),
  shell: (cmd) => viaExec("exec_command", { cmd, yield_time_ms: 30_000 }),
  write: (path, content) =>
    viaExec(
      "apply_patch",
      `*** Begin Patch\n*** Add File: ${path}\n+${content.trimEnd().replaceAll("\n", "\n+")}\n*** End Patch`,
    ),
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
  ready: /Type your message/,
  toolNames: loadedNames,
  shellTools: ["run_shell_command"],
  mcp: (server, tool, input) => call(`mcp_${server}_${tool}`, input),
  shell: (command) => call("run_shell_command", { command }),
  read: (file_path) => call("read_file", { file_path }),
  write: (file_path, content) => call("write_file", { file_path, content }),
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
};

/** Under the names that `ptygate setup` takes. */
export const CLIENTS = { "claude-code": claudeCode, codex, gemini, opencode };
