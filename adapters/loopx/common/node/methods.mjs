// Adds the adapter's own methods to the daemon's table. session.daemon() calls them.
import { createHash } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { createEffectRuntimeHandlers as loopxHandlers } from "loopx:effect_runtime_handlers.ts";

export * from "loopx:effect_runtime_handlers.ts";

export function createEffectRuntimeHandlers(context) {
  return new Map([
    ...loopxHandlers(context),
    ["aftercrash.clock", () => new Date().getTime() / 1000],
    ["aftercrash.seed", seed],
    ["aftercrash.direct", direct],
  ]);
}

// A function that direct.mjs imports may be gone, which is no failure of a request.
function direct(options) {
  return import("./direct.mjs").then(
    (module) => module.call(options),
    (error) => ({ not_loaded: String(error) }),
  );
}

const sha256 = (text) => createHash("sha256").update(text).digest("hex");

function writeJson(path, value) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, JSON.stringify(value));
}

async function seed({ root, goal, tenant, backend, mode }) {
  const contract = await import("loopx:coordination/coordination_state_contract.ts");
  const fence = await import("loopx:coordination/legacy_writer_fence.ts");
  const store = await emptyStore(root, goal, tenant, backend);
  const todo_read_model = {
    schema_version: contract.TODO_DOMAIN_READ_RECORD_SCHEMA,
    todo_count: 0,
    records_sha256: sha256("[]"),
    contract_fields: contract.TODO_DOMAIN_RECORD_CONTRACT.fields,
  };
  const result = await store.commitAuthority({
    expected_provider_revision: null,
    operation_id: "seed",
    events: [],
    receipts: [],
    next_projection: { goal_id: goal, handoff_mode: mode, todos: [], leases: [], todo_read_model },
  });
  if (result.status !== "applied") throw new Error(`the first commit failed: ${JSON.stringify(result)}`);
  if (backend !== "file") {
    writeJson(`${root}/authority/provider-${sha256(goal)}.json`, {
      schema_version: "loopx_local_authority_provider_v0",
      provider: backend,
      goal_id: goal,
      store_identity: (await store.storeIdentity()).store_identity,
      ...(backend === "postgresql" && { tenant_id: tenant }),
    });
  }
  writeJson(fence.legacyCoordinationWriterFencePath(root, goal), {
    schema_version: fence.LEGACY_COORDINATION_WRITER_FENCE_SCHEMA,
    state: "engaged",
    goal_id: goal,
    fence_id: "seed",
    source_version: "seed",
    source_projection_sha256: sha256(""),
    expected_shadow_provider_revision: result.provider_revision,
  });
  return null;
}

async function emptyStore(root, goal, tenant, backend) {
  if (backend === "postgresql") return (await import("./postgres.mjs")).install(tenant, goal);
  const module = await import(`loopx:coordination/${backend}_authority_store.ts`);
  return new (module.FileAuthorityStore ?? module.SqliteAuthorityStore)(`${root}/authority/${backend}-v0`, goal);
}
