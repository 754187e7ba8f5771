// Runs LoopX's settlement decision on each request from stdin, and names the requests on which it is impure.
import { createHook } from "node:async_hooks";
import childProcess from "node:child_process";
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";

const requests = JSON.parse(fs.readFileSync(0, "utf8"));
const impure = { differs: [], "changes its input": [], "does IO": [], "reads a clock": [] };
let deciding = null;

function note(flaw) {
  if (deciding !== null && !impure[flaw].includes(deciding)) impure[flaw].push(deciding);
}

function watch(owner, names, flaw) {
  for (const name of names) {
    owner[name] = new Proxy(owner[name], {
      apply: (...call) => (note(flaw), Reflect.apply(...call)),
      construct: (real, args) => (args.length || note(flaw), new real(...args)),
    });
  }
}

// Blocking IO goes through these two modules, and any other kind creates an async resource.
for (const module of [fs, childProcess]) {
  watch(module, Object.keys(module).filter((name) => name.endsWith("Sync") && module[name]), "does IO");
}
syncBuiltinESMExports();
watch(Date, ["now"], "reads a clock");
watch(globalThis, ["Date"], "reads a clock");
watch(performance, ["now"], "reads a clock");
watch(process.hrtime, ["bigint"], "reads a clock");
watch(process, ["hrtime", "uptime"], "reads a clock");

const { reduceTurnSettlementTransaction } = await import(process.argv[2]);
createHook({ init: () => note("does IO") }).enable();

function decide(name) {
  const input = structuredClone(requests[name]);
  let decision;
  deciding = name;
  try {
    decision = JSON.stringify(reduceTurnSettlementTransaction(input));
  } catch (error) {
    decision = error.message;
  }
  if (JSON.stringify(input) !== JSON.stringify(requests[name])) note("changes its input");
  deciding = null;
  return decision;
}

// The second pass runs backwards, which shows a decision that remembers the one before it.
const names = Object.keys(requests);
const first = new Map(names.map((name) => [name, decide(name)]));
impure.differs = names.toReversed().filter((name) => decide(name) !== first.get(name));
console.log(JSON.stringify(impure));
