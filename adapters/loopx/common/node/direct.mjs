// Calls LoopX's coordination functions as a service would: on the store itself, without the goal's lock.
import { writeFile } from "node:fs/promises";
import { executeCanonicalTaskLeaseAcquire } from "loopx:coordination/task_lease_acquire.ts";
import { executeCanonicalTaskLeaseLifecycle } from "loopx:coordination/task_lease_lifecycle.ts";
import { executeCoordinationTodoClaim } from "loopx:coordination/todo_claim.ts";

const { openLocalAuthorityStore } = await import(
  process.env.AFTERCRASH_BRIDGE ? "./postgres.mjs" : "loopx:coordination/local_authority_provider.ts"
);

// The options are the command line's.
export async function call({ root, gate, verb, ...options }) {
  let store;
  try {
    store = await openLocalAuthorityStore(root, options.goal_id);
  } catch (error) {
    return { ok: false, reason_code: error.reasonCode, reason: error.message };
  }
  // SQLite's own points stop all of Node. This one holds a request between its decision and its commit.
  const commit = store.commitAuthority.bind(store);
  store.commitAuthority = (change) => writeFile(gate, "").then(() => commit(change));
  const [execute, input] = verb === "claim" ? claim(options) : lease(verb, options);
  // A claim that loses a race decides again, and must see the time of that attempt.
  Object.defineProperty(input, "now", { get: () => new Date(), enumerable: true });
  const result = await execute(store, Object.assign(input, { registered_agents: ["a", "b"] }));
  return { ...result, ok: ["applied", "no_change", "replayed", "recovered"].includes(result.status) };
}

function lease(operation, { write_scope, ...options }) {
  if (operation === "acquire") return [executeCanonicalTaskLeaseAcquire, { ...options, write_scopes: write_scope }];
  return [executeCanonicalTaskLeaseLifecycle, { ...options, operation }];
}

function claim({ agent_id, claim_operation_id, task_lease_idempotency_key, task_lease_expected_version, ...options }) {
  const lease_request = { idempotency_key: task_lease_idempotency_key, expected_version: task_lease_expected_version };
  const input = { actor_agent_id: agent_id, operation_id: claim_operation_id, expected_role: null, dry_run: false };
  return [executeCoordinationTodoClaim, { ...options, ...input, lease_request }];
}
