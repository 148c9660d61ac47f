import { once } from "node:events";

export const WAIT = { wait_ms: 60_000 };

export const done = (output) => ({ status: "done", exit_code: 0, output });

/**
 * A lab `user`'s agent. `run` approves each request, adds its rule to `questions`, and resolves to the command's last
 * result. With `scope`, that is how long an approval of a host or key lasts.
 */
export async function keySession(user, scope) {
  const agent = await user.connect();
  const questions = [];
  async function run(command, more) {
    let result = await agent.run(command, { ...WAIT, ...more });
    while (result.status === "needs_approval") {
      questions.push(result.rule);
      await user.approve(result, ...(scope && result.rule.startsWith("judge.") ? ["--for", scope] : []));
      result = await agent.confirm(result, WAIT);
    }
    return result;
  }
  return { agent, run, questions };
}

/** Starts the user's own ssh-agent, outside the gate. */
export const startUsersAgent = (user, socket) => once(user.spawn("ssh-agent", "-D", "-a", socket).stdout, "data");
