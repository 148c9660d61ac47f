import { release } from "node:os";
import { quote } from "shell-quote";
import { readTextOrEmpty } from "./disk.js";
import { NATIVE_DIRECTORY } from "./supervisor/binary.js";

export const REMEDIES = {
  notLinux:
    "The exec gate and the sandbox need Linux, so here only the text check applies. Use a Linux virtual machine to have them.",
  needsGate: "It runs under the exec gate, which does not work here.",
  noBubblewrap:
    "bubblewrap is not installed. Install it: `sudo apt-get install bubblewrap`, or `sudo dnf install bubblewrap`.",
  notStrict: "Level high needs bubblewrap 0.8 or later, and network namespaces.",
  noLandlock:
    "This kernel has no Landlock, or an old one. It needs Linux 6.2, with `landlock` in the `lsm=` boot option.",
} as const;

const CONTAINER = "A container's seccomp profile may forbid that: start it with `--security-opt seccomp=unconfined`";

const sysctl = (name: string): string => readTextOrEmpty(`/proc/sys/${name.replaceAll(".", "/")}`).trim();
const hasSeccompFilter = (): boolean => /^Seccomp:\s*2$/m.test(readTextOrEmpty("/proc/self/status"));

/** Without `error`, the binary is missing. */
export function remedyForSupervisor(error: string | undefined): string {
  if (!["x64", "arm64"].includes(process.arch))
    return "The exec gate and the sandbox need an x86-64 or arm64 processor.";
  const cause = error
    ? `The supervisor does not run (${error}).`
    : "The supervisor has not been built for this machine.";
  const build = quote(["node", `${NATIVE_DIRECTORY}/build.js`]);
  return `${cause} Run \`sudo apt-get install gcc libc6-dev\` or \`sudo dnf install gcc glibc-static\`, then \`${build}\` as the user who installed ptygate, and \`ptygate stop\`.`;
}

export function remedyForGate(error: string): string {
  const [major = 0, minor = 0] = release().split(".").map(Number);
  if (major * 100 + minor < 519) return `The exec gate needs Linux 5.19, and this is ${release()}.`;
  const scope = Number(sysctl("kernel.yama.ptrace_scope"));
  const remedy =
    scope > 1
      ? "Yama forbids tracing: run `sudo sysctl kernel.yama.ptrace_scope=1`."
      : hasSeccompFilter()
        ? `${CONTAINER}. Inside another gate, such as ptygate's own, it cannot work.`
        : "It needs seccomp notifications and ptrace, and cannot work under a debugger or an emulated kernel.";
  return `The exec gate failed its self-test (${error}). ${remedy}`;
}

export const remedyForNetwork = (error: string): string =>
  `The network gate failed its self-test (${error}). It needs network namespaces, and the kernel's tcp_diag module: run \`sudo modprobe tcp_diag\`.`;

const LIMITS_ON_NAMESPACES: readonly [name: string, value: string, remedy: string][] = [
  [
    "kernel.apparmor_restrict_unprivileged_userns",
    "1",
    "AppArmor limits user namespaces. Put `abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }` " +
      "in /etc/apparmor.d/bwrap and run `sudo apparmor_parser -r /etc/apparmor.d/bwrap`, or lift the limit for all " +
      "programs with `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`.",
  ],
  [
    "kernel.unprivileged_userns_clone",
    "0",
    "User namespaces are off: run `sudo sysctl kernel.unprivileged_userns_clone=1`.",
  ],
  ["user.max_user_namespaces", "0", "User namespaces are off: run `sudo sysctl user.max_user_namespaces=15000`."],
];

export function remedyForBubblewrap(error: string): string {
  const remedy =
    LIMITS_ON_NAMESPACES.find(([name, value]) => sysctl(name) === value)?.[2] ??
    (hasSeccompFilter() || /mount proc/.test(error)
      ? `It needs user namespaces and a /proc of its own. ${CONTAINER} \`--security-opt apparmor=unconfined --security-opt systempaths=unconfined\`.`
      : "It needs user namespaces, and must not be setuid.");
  return `bubblewrap failed its self-test (${error}). ${remedy}`;
}
