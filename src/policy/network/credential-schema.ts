import { z } from "zod";

export const hostPatterns = z.array(z.string().min(1).max(1024));

export const credentialSchema = z.strictObject({
  env: z.string().min(1).max(256).describe("The name of the variable that holds it. Terminals get a placeholder."),
  hosts: hostPatterns.min(1).describe("Where it may be sent, written as in network.allow."),
});

export type CredentialDefinition = z.infer<typeof credentialSchema>;
