import type { Socket } from "node:net";
import { GateError } from "../common/errors.js";
import type { Account } from "../common/impersonation.js";
import type { Environment } from "../common/locations.js";
import { expandHome, SYSTEM_PATH } from "../common/locations.js";
import { HAS_PROC, isStillRunning } from "../common/process/procfs.js";
import type { Client } from "../gateway/client.js";
import type { Gateway } from "../gateway/gateway.js";
import { findAccount } from "../identity/accounts.js";
import type { Bearer } from "../identity/bearer.js";
import { PersonDirectory } from "../identity/person-directory.js";
import { type AgentIdentity, localPrincipal, localUser } from "../identity/principal.js";
import { descendsFrom } from "../identity/process-ancestry.js";
import { assertMay, type Person } from "../identity/roles.js";
import type { TokenStore } from "../identity/token-store.js";
import type { Settings } from "../policy/policy.js";
import { peerCredentials } from "../sandbox/supervisor/binary.js";

/** What a caller claims about itself. Its `pid` is used only where no supervisor is available to read SO_PEERCRED. */
interface ClaimedIdentity {
  readonly pid?: number;
  readonly terminal?: string;
}

const INHERITED_VARIABLE = /^(HOME|PATH|LANG|XDG_(CONFIG|STATE)_HOME|PTYGATE_\w+)$/;

const refused = (why: string, next: string): GateError =>
  new GateError("forbidden", { what: "The caller was refused.", why, next });

function remoteEnvironment(account: Account | undefined): Environment {
  if (account) return { PATH: SYSTEM_PATH, LANG: "C.UTF-8", SHELL: account.shell, HOME: account.home };
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => INHERITED_VARIABLE.test(name)));
}

/** Determines who is calling, and which OS user their shells run as. */
export class Authenticator {
  readonly people: PersonDirectory;

  constructor(
    private readonly gateway: Gateway,
    private readonly settings: () => Settings,
    private readonly isService: boolean,
    tokens: TokenStore,
  ) {
    this.people = new PersonDirectory(tokens, () => settings().http, isService ? () => settings().service : undefined);
  }

  /** Undefined for a program inside an agent's terminal, which may act neither as a human nor as a client. */
  async identifyPeer(
    socket: Socket,
    claimed: ClaimedIdentity,
  ): Promise<{ person: Person; account?: Account } | undefined> {
    const { machine, terminals } = this.gateway;
    const { pid, uid } = machine.supervisor.works ? await peerCredentials(socket) : { ...claimed, uid: undefined };
    const agents = this.gateway.wrapped.live();
    const ancestors = [
      ...terminals.ancestorPids,
      // A caller can keep its run open for longer, until another user's process has that pid.
      ...agents.flatMap(({ supervisorProcess: one }) => (one && isStillRunning(one) ? one.pid : [])),
    ];
    const isInTerminal =
      HAS_PROC && pid !== undefined && ancestors.some((ancestor) => descendsFrom(pid, ancestor) !== false);
    if (isInTerminal || [...terminals.all(), ...agents].some(({ id }) => id === claimed.terminal)) return undefined;
    // A per-user daemon's sockets are private, so whoever can connect is that user.
    if (!this.isService) return { person: this.people.owner() };
    const account = uid === undefined ? undefined : await findAccount(uid);
    if (!account) throw refused(`This host has no user with the id ${uid}.`, "Run it as a user that has an account.");
    return { person: await this.people.forAccount(account), account };
  }

  authorizeLocalAgent({ person, account }: { person: Person; account?: Account }, name: string): AgentIdentity {
    assertMay(person, "run");
    this.#assertAgentsAllowed();
    if (account) this.#assertMayRunAs(account);
    return { principal: localPrincipal(name, person.subject), person: person.name, account };
  }

  /** The caller must pass the client to `gateway.disconnect` when it is done. */
  async connectRemote({ subject, name: person, runAs, workspace: tokenWorkspace }: Bearer): Promise<Client> {
    const account = await this.accountFor(runAs);
    const env = remoteEnvironment(account);
    const configured = tokenWorkspace ?? this.settings().http.workspace;
    // `~/` is the home of the user that the agent's shells run as.
    const workspace = configured && expandHome(configured, env.HOME ?? "");
    if (!workspace?.startsWith("/")) {
      const next = "Create its token with --workspace, or set http.workspace to an absolute path.";
      throw refused("It has no workspace.", next);
    }
    await this.gateway.terminals.recovery.retry(account);
    return this.gateway.connect({ principal: subject, person, account }, { env, workspace });
  }

  /** The user that a token's shells run as. Undefined on a per-user daemon, where that is always the daemon's user. */
  async accountFor(runAs: string | undefined): Promise<Account | undefined> {
    this.#assertAgentsAllowed();
    if (!this.isService) {
      if (runAs === undefined || runAs === localUser()) return undefined;
      throw refused(`Only a service can run shells as ${runAs}.`, "Leave that out, or use `ptygate serve --system`.");
    }
    const name = runAs ?? this.settings().service.run_as;
    if (name === undefined) {
      throw refused(
        "No user is set for its shells to run as.",
        "Create its token with --run-as, or set service.run_as.",
      );
    }
    const account = await findAccount(name);
    if (!account) throw refused(`This host has no user "${name}".`, "Add the user, or name another.");
    this.#assertMayRunAs(account);
    return account;
  }

  #assertAgentsAllowed(): void {
    if (this.isService || !this.settings().service.required) return;
    const why = "This host's policy allows agents only through its service, which is not running.";
    throw refused(why, "Tell its operator.");
  }

  #assertMayRunAs({ uid }: Account): void {
    if (uid !== 0 || this.settings().service.allow_root) return;
    const next = "Use an ordinary user, or have the operator set service.allow_root.";
    throw refused("Its shells would run as root.", next);
  }
}
