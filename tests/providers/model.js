// model.js PORT: a scripted model, which speaks enough of Anthropic's Messages API and OpenAI's Responses API for Claude
// Code and Codex. It keeps no state: how many tool results a request holds says which step of the script is next.

import { createServer } from 'node:http';

/**
 * @typedef {{ read: string } | { write: string, text: string } | { tool: string, input: object }} Step
 * @typedef {{ type: string } & Record<string, unknown>} Event
 */

/**
 * A worker adds its task's title to `names`. It keeps both sides of a conflict, and fails if it was told of one but
 * finds no markers.
 * @param {string} conversation
 * @param {string[]} results What the tools have answered so far.
 * @returns {Step | undefined}
 */
function nextStep(conversation, results) {
  const [, agent, task_id, title] =
    conversation.match(/You are (\S+), a coyard worker\. Your task is (\S+): (\w+)/) ?? [];
  if (!agent) {
    return [{ tool: 'do', input: { action: 'check', key: 'registered' } }][results.length];
  }
  const file = `${conversation.match(/Work only in ([^,]+),/)?.[1]}/names`;
  const found = results[0] ?? '';
  if (results.length > 0 && conversation.includes('came back') && !found.includes('<<<<<<<')) {
    return [{ tool: 'task_give_up', input: { task_id, reason: 'No markers', key: `${agent}-give-up` } }][
      results.length - 1
    ];
  }
  const names = new Set([...(found.match(/name_\w+/g) ?? []), `name_${title}`]);
  return [
    { read: file },
    { write: file, text: [...names].sort().join('\n') + '\n' },
    { tool: 'do', input: { action: 'check', key: `${agent}-check` } },
    { tool: 'task_submit', input: { task_id, summary: `Add ${title}`, commit: true, key: `${agent}-submit` } },
  ][results.length];
}

/**
 * @param {any} request
 * @returns {Event[]}
 */
function anthropic({ messages, model }) {
  const blocks = messages.flatMap((/** @type {any} */ message) => message.content);
  const results = blocks
    .filter((/** @type {any} */ it) => it.type === 'tool_result')
    .map((/** @type {any} */ it) => JSON.stringify(it.content));
  // Claude Code offers MCP tools only once they have been searched for.
  const search = {
    name: 'ToolSearch',
    input: { query: 'select:mcp__coyard__do,mcp__coyard__task_submit,mcp__coyard__task_give_up', max_results: 5 },
  };
  const step = nextStep(JSON.stringify(messages), results.slice(1));
  const call = results.length === 0 ? search : step && claudeCall(step);
  const content_block = call
    ? { type: 'tool_use', id: `toolu_${results.length}`, name: call.name, input: {} }
    : { type: 'text', text: '' };
  const delta = call
    ? { type: 'input_json_delta', partial_json: JSON.stringify(call.input) }
    : { type: 'text_delta', text: 'Finished.' };
  const usage = { input_tokens: 1, output_tokens: 1 };
  return [
    {
      type: 'message_start',
      message: { id: `msg_${results.length}`, type: 'message', role: 'assistant', model, content: [], usage },
    },
    { type: 'content_block_start', index: 0, content_block },
    { type: 'content_block_delta', index: 0, delta },
    { type: 'content_block_stop', index: 0 },
    { type: 'message_delta', delta: { stop_reason: call ? 'tool_use' : 'end_turn' }, usage },
    { type: 'message_stop' },
  ];
}

/**
 * @param {Step} step
 * @returns {{ name: string, input: object }}
 */
function claudeCall(step) {
  if ('read' in step) return { name: 'Read', input: { file_path: step.read } };
  if ('write' in step) return { name: 'Write', input: { file_path: step.write, content: step.text } };
  return { name: `mcp__coyard__${step.tool}`, input: step.input };
}

/**
 * @param {any} request
 * @returns {Event[]}
 */
function openai({ input }) {
  const results = input
    .filter((/** @type {any} */ it) => it.type === 'custom_tool_call_output')
    .map((/** @type {any} */ it) => JSON.stringify(it.output));
  const step = nextStep(JSON.stringify(input), results);
  const item = step
    ? {
        type: 'custom_tool_call',
        call_id: `call_${results.length}`,
        name: 'exec',
        input: `text(await tools.${codexCall(step)});`,
      }
    : { type: 'message', role: 'assistant', content: [{ type: 'output_text', text: 'Finished.' }] };
  const response = { id: `resp_${results.length}` };
  return [
    { type: 'response.created', response },
    { type: 'response.output_item.done', item },
    { type: 'response.completed', response },
  ];
}

/**
 * Codex's model calls tools from JavaScript.
 * @param {Step} step
 * @returns {string}
 */
function codexCall(step) {
  if ('read' in step) return `exec_command(${JSON.stringify({ cmd: `cat ${step.read}` })})`;
  if ('write' in step) {
    const patch = `*** Begin Patch\n*** Add File: ${step.write}\n${step.text.replace(/^(?=.)/gm, '+')}*** End Patch`;
    return `apply_patch(${JSON.stringify(patch)})`;
  }
  return `mcp__coyard__${step.tool}(${JSON.stringify(step.input)})`;
}

createServer(async (request, response) => {
  const body = Buffer.concat(await Array.fromAsync(request)).toString();
  const answer = { '/v1/messages': anthropic, '/v1/responses': openai }[String(request.url).split('?')[0]];
  if (!answer) return void response.writeHead(404).end();
  const events = answer(JSON.parse(body)).map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);
  response.writeHead(200, { 'content-type': 'text/event-stream' }).end(events.join(''));
}).listen(Number(process.argv[2]), '127.0.0.1', () => console.log('listening'));
