// One worker's own process on a goal's authority store. Each line in is a call, and each line out its result.
import { flushCompileCache, registerHooks } from "node:module";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

// The driver shows this as the cause.
process.on("uncaughtException", (error) => {
  console.log(JSON.stringify({ broken: String(error.stack ?? error) }));
  process.exit(1);
});

const [sources, root, goal] = process.argv.slice(2);
registerHooks({
  resolve: (specifier, context, next) => next(specifier.replace(/^loopx:/, `${pathToFileURL(sources)}/`), context),
});
const { openLocalAuthorityStore } = await import(
  process.env.AFTERCRASH_BRIDGE ? "../common/node/postgres.mjs" : "loopx:coordination/local_authority_provider.ts"
);
// Node saves its compile cache on exit, and this process is mostly killed.
flushCompileCache();

// A lock times out after five seconds. Within a call, each sleep counts ten times over.
const [now, sleep] = [Date.now, setTimeout];
let skipped = 0;
Date.now = () => now() + skipped;
globalThis.setTimeout = (wake, ms = 0, ...args) => ((skipped += 9 * ms), sleep(wake, ms, ...args));

async function call(method, args) {
  skipped = 0;
  let store;
  try {
    store = await openLocalAuthorityStore(root, goal);
  } catch (error) {
    return { status: "unavailable", reason_code: error.reasonCode ?? "open", reason: error.message };
  }
  return store[method](...args).catch((error) => ({ status: "thrown", reason: error.message }));
}

for await (const line of createInterface({ input: process.stdin })) {
  const [method, ...args] = JSON.parse(line);
  console.log(JSON.stringify(await call(method, args)));
}
process.exit();
