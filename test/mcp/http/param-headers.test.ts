import { expect, test } from "vitest";
import { mismatchedHeader } from "../../../src/mcp/http/param-headers.js";

const schema = { properties: { place: { properties: { region: { "x-mcp-header": "Region" } } } } };

test.each([
  ["eu", "eu", true],
  ["é", "=?base64?w6k=?=", true],
  [42, "42.0", true],
  [true, "true", true],
  [null, undefined, true],
  [undefined, undefined, true],
  ["eu", "us", false],
  ["eu", undefined, false],
  ["é", "=?base64?w6k?=", false],
  ["é", "=?base64?w6!k=?=", false],
  [["eu"], "eu", false],
])("the argument %j with the header %j is accepted: %j", (region, header, isTaken) => {
  const mismatched = mismatchedHeader(schema, { place: { region } }, { "mcp-param-region": header });
  expect(mismatched).toBe(isTaken ? undefined : "Mcp-Param-Region");
});
