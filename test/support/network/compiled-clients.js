import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { CA_FILE } from "./mock-internet.js";

const JAVA = `import java.net.URI;
import java.net.http.*;

public class Fetch {
  public static void main(String[] args) throws Exception {
    var request = HttpRequest.newBuilder(URI.create(args[0])).build();
    System.out.print(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
  }
}`;

const GO = `package main

import ("io"; "net"; "net/http"; "os")

func main() {
  net.DefaultResolver.PreferGo = true
  response, err := http.Get(os.Args[1])
  if err != nil { panic(err) }
  io.Copy(os.Stdout, response.Body)
}`;

function buildOn(machine, folder, [name, source], script) {
  mkdirSync(machine.path(folder));
  writeFileSync(machine.path(`${folder}/${name}`), source);
  const { command, args, env } = machine.program("root", ["sh", "-ec", `cd ${folder}; ${script}`]);
  execFileSync(command, args, { env, stdio: "pipe" });
}

/** The command line of a Java program that prints a URL's body. Java's own trust store gets the mock CA. */
export function javaClient({ machine }) {
  const store = "-keystore /etc/ssl/certs/java/cacerts -storetype JKS -storepass changeit";
  const trust = `mkdir /etc/ssl/certs/java; keytool -importcert -noprompt -file ${CA_FILE} ${store}`;
  buildOn(machine, "/var/lib/java-client", ["Fetch.java", JAVA], `${trust}; javac Fetch.java`);
  return "java -cp /var/lib/java-client Fetch";
}

/** The same in Go, with Go's own resolver instead of the C library's. */
export function goClient({ machine }) {
  buildOn(machine, "/var/lib/go-client", ["fetch.go", GO], "go build fetch.go");
  return "/var/lib/go-client/fetch";
}
