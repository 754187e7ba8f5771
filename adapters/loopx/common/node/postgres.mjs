// Supplies the PostgreSQL store factory that LoopX expects from a service. bridge.py holds the connections.
import { connect } from "node:net";
import { createInterface } from "node:readline";
import * as provider from "loopx:coordination/local_authority_provider.ts";
import * as postgresql from "loopx:coordination/postgresql_authority_store.ts";

export * from "loopx:coordination/local_authority_provider.ts";

export function openLocalAuthorityStoreHandle(root, goal, given, options) {
  return provider.openLocalAuthorityStoreHandle(root, goal, { openPostgresqlStore, ...given }, options);
}

export function openLocalAuthorityStore(root, goal, given, options) {
  return provider.openLocalAuthorityStore(root, goal, { openPostgresqlStore, ...given }, options);
}

export function openRuntimeAuthorityStore(root, goal, given, options) {
  return provider.openRuntimeAuthorityStore(root, goal, { openPostgresqlStore, ...given }, options);
}

export async function install(tenant_id, goal_id) {
  await postgresql.installPostgreSqlAuthorityStoreSchema(pool, `postgresql:${"0".repeat(32)}`);
  return openPostgresqlStore({ tenant_id, goal_id });
}

function openPostgresqlStore({ tenant_id, goal_id }) {
  return new postgresql.PostgreSqlAuthorityStore(pool, { tenant_id, goal_id });
}

// By type OID, as node-postgres does: bool, int2, int4, json, jsonb. Everything else stays text.
const PARSERS = { 16: (text) => text === "t", 21: Number, 23: Number, 114: JSON.parse, 3802: JSON.parse };

const idle = [];

const pool = {
  async connect() {
    const link = idle.pop() ?? openLink();
    let first = true;
    return {
      async query(text, values) {
        const texts = values?.map((value) => (value === null ? null : String(value)));
        link.socket.write(JSON.stringify([text, texts ?? null, first]) + "\n");
        first = false;
        const { value = '{"error": "the connection ended"}' } = await link.lines.next();
        const { error, code, columns, rows, count } = JSON.parse(value);
        if (error) throw Object.assign(new Error(error), { code });
        const parse = ([name, type], text) => [name, text === null ? null : (PARSERS[type] ?? String)(text)];
        return { rows: rows.map((row) => Object.fromEntries(columns.map((c, i) => parse(c, row[i])))), rowCount: count };
      },
      release: (error) => void (error ? link.socket.destroy() : idle.push(link)),
    };
  },
};

function openLink() {
  const [port, token] = process.env.AFTERCRASH_BRIDGE.split(":");
  const socket = connect({ host: "127.0.0.1", port: Number(port), noDelay: true });
  socket.write(token + "\n");
  return { socket, lines: createInterface({ input: socket })[Symbol.asyncIterator]() };
}
