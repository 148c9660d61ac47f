/**
 * Whom a grant for all workspaces belongs to. A client without `--name` is named after its workspace, so a user's
 * unnamed clients count as one: the result is then the user's name. Otherwise it is the principal.
 */
export function grantHolderOf({ principal, workspace }: { principal: string; workspace: string }): string {
  const user = principal.slice(0, -workspace.length - 1);
  return principal === `${user}:${workspace}` && !/[:/]/.test(user) ? user : principal;
}
