// client.js REVISION REGISTRATION: completes the ready task with the official TypeScript SDK. Its first major version
// knows only the handshake, and its second is asked for the stateless revision.

import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';

const [revision, registration] = process.argv.slice(2);
const isStateless = revision >= '2026';
const [{ Client }, { StdioClientTransport }] = await Promise.all(
  (isStateless ? ['client', 'client/stdio'] : ['sdk/client/index.js', 'sdk/client/stdio.js']).map(
    (module) => import(`@modelcontextprotocol/${module}`),
  ),
);

const client = new Client({ name: 'test', version: '1' }, isStateless ? { versionNegotiation: { mode: 'auto' } } : {});
const transport = new StdioClientTransport(JSON.parse(registration).mcpServers.coyard);
/** @type {string | undefined} */
let agreed;
if (!isStateless) transport.setProtocolVersion = (/** @type {string} */ version) => (agreed = version);
await client.connect(transport);
agreed ??= client.getNegotiatedProtocolVersion();

/**
 * @param {string} name
 * @param {Record<string, unknown>} [args]
 * @returns {Promise<any>} The envelope's data.
 */
async function call(name, args = {}) {
  const result = await client.callTool({ name, arguments: args });
  assert.ok(!result.isError, JSON.stringify(result));
  assert.deepEqual(JSON.parse(result.content[0].text), result.structuredContent);
  return result.structuredContent.data;
}

const { tools } = await client.listTools();
assert.ok(tools.some((/** @type {{ name: string }} */ tool) => tool.name === 'task_claim'));
assert.ok(
  (await client.callTool({ name: 'task_claim', arguments: {} })).isError,
  'a mutation went through without a key',
);
const { name } = await call('prime');
const { task_id, directory } = await call('task_claim', { key: `${name}-claim` });
writeFileSync(`${directory}/${name}.txt`, String(agreed));
const check = await call('do', { action: 'check', directory, key: `${name}-check` });
assert.ok(check.output_tail.includes(revision));
await call('task_submit', { task_id, summary: 'Done', commit: true, key: `${name}-submit` });
const { operation } = await call('integrate', { task_id, close: true, detach: true, key: `${name}-integrate` });
await call('op_wait', { operation_id: [operation.id] });
await client.close();
