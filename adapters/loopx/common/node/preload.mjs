// Runs first in LoopX's daemon. It changes no source: it moves the clock and puts two facades in place.
import fs from "node:fs";
import { flushCompileCache, registerHooks, syncBuiltinESMExports } from "node:module";
import { pathToFileURL } from "node:url";
import { isMainThread } from "node:worker_threads";

if (isMainThread && process.argv[1]?.endsWith("effect_runtime_server.ts")) {
  followClock();
  readInline();
  addFacades(new URL(".", pathToFileURL(process.argv[1])));
}

// Lock deadlines use Date.now(), which stays real.
function followClock() {
  const now = () => 1000 * Number(fs.readFileSync(process.env.AFTERCRASH_CLOCK, "latin1"));
  globalThis.Date = new Proxy(Date, {
    construct: (real, args) => (args.length ? new real(...args) : new real(now())),
  });
}

// A read is never a point, and the trip to the thread pool is a quarter of a command's cost.
function readInline() {
  for (const name of ["readFile", "realpath", "stat"]) fs.promises[name] = async (...args) => fs[`${name}Sync`](...args);
  syncBuiltinESMExports();
}

// A facade stands for one of LoopX's modules, and reaches the real one as "loopx:PATH".
function addFacades(root) {
  const facades = new Map([[root + "effect_runtime_handlers.ts", "methods.mjs"]]);
  if (process.env.AFTERCRASH_BRIDGE) facades.set(root + "coordination/local_authority_provider.ts", "postgres.mjs");
  // Node saves its compile cache on exit, and this daemon is always killed.
  const flush = setTimeout(flushCompileCache, 20).unref();
  registerHooks({
    resolve(specifier, context, next) {
      flush.refresh();
      if (specifier.startsWith("loopx:")) return { url: root + specifier.slice(6), shortCircuit: true };
      if (!specifier.startsWith(".") || !specifier.endsWith(".ts")) return next(specifier, context);
      const url = new URL(specifier, context.parentURL).href;
      if (facades.has(url)) return { url: new URL(facades.get(url), import.meta.url).href, shortCircuit: true };
      // Naming the format spares Node a trial compilation of each file.
      return { url, format: "module-typescript", shortCircuit: true };
    },
  });
}
