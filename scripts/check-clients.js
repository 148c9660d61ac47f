import { build, install } from "./setup.js";

if (process.platform !== "linux") {
  console.error("The clients run in Linux namespaces, so this check needs Linux.");
  process.exit(2);
}

install();
build();

await import("../test/clients/main.js");
