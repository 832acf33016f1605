// Debian's Firefox, driven over WebDriver BiDi with real pointer and key events.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import readline from 'node:readline';
import { TIMEOUT } from './sandbox.js';

export const KEYS = { Enter: '\uE007' };

/** In the page: waits for a visible element that takes presses and holds `text`, and gives its centre. */
function centreOf(selector, text, timeout) {
  const deadline = Date.now() + timeout;
  return new Promise(function look(resolve, reject) {
    const matches = (element) => `${element.ariaLabel} ${element.textContent}`.includes(text) && !element.ariaDisabled;
    const box = [...document.querySelectorAll(selector)].find(matches)?.getBoundingClientRect();
    if (box?.width) resolve({ x: Math.round(box.x + box.width / 2), y: Math.round(box.y + box.height / 2) });
    else if (Date.now() > deadline) reject(new Error(`no ${selector} with "${text}" in: ${document.body.innerText}`));
    else setTimeout(look, 20, resolve, reject);
  });
}

export class Firefox {
  /** What the page has logged as errors, or thrown. */
  problems = [];
  #process;
  #socket;
  #context;
  #replies = new Map();

  /** @param {import('./sandbox.js').Sandbox} sandbox */
  static async launch(sandbox) {
    const firefox = new Firefox();
    const args = ['--headless', '--no-remote', '--remote-debugging-port=0', '--profile', sandbox.directory('firefox')];
    const env = { PATH: process.env.PATH, HOME: sandbox.root };
    firefox.#process = spawn('firefox-esr', args, { env, stdio: ['ignore', 'ignore', 'pipe'] });
    for await (const line of readline.createInterface({ input: firefox.#process.stderr })) {
      const address = line.match(/WebDriver BiDi listening on (\S+)/)?.[1];
      if (address) return firefox.#connect(address);
    }
    throw new Error('Firefox ended before it listened');
  }

  async #connect(address) {
    this.#process.stderr.resume();
    this.#socket = new WebSocket(`${address}/session`);
    this.#socket.onmessage = ({ data }) => {
      const { id, type, method, params, result, message } = JSON.parse(data);
      if (method === 'log.entryAdded' && params.level === 'error') this.problems.push(params.text);
      if (type === 'success') this.#replies.get(id).resolve(result);
      if (type === 'error') this.#replies.get(id).reject(new Error(message));
    };
    await once(this.#socket, 'open');
    await this.#send('session.new', { capabilities: {} });
    await this.#send('session.subscribe', { events: ['log.entryAdded'] });
    this.#context = (await this.#send('browsingContext.create', { type: 'tab' })).context;
    return this;
  }

  #send(method, params) {
    const [id, reply] = [this.#replies.size, Promise.withResolvers()];
    this.#replies.set(id, reply);
    this.#socket.send(JSON.stringify({ id, method, params }));
    return reply.promise;
  }

  goto(url) {
    return this.#send('browsingContext.navigate', { context: this.#context, url, wait: 'complete' });
  }

  /** The function's arguments and result are JSON. */
  async evaluate(body, ...args) {
    const { result, exceptionDetails } = await this.#send('script.callFunction', {
      functionDeclaration: `async () => JSON.stringify((await (${body})(...${JSON.stringify(args)})) ?? null)`,
      target: { context: this.#context },
      awaitPromise: true,
    });
    if (exceptionDetails) throw new Error(exceptionDetails.text);
    return JSON.parse(result.value);
  }

  waitFor(selector, text = '') {
    return this.evaluate(centreOf, selector, text, TIMEOUT);
  }

  #perform(type, actions) {
    return this.#send('input.performActions', { context: this.#context, actions: [{ type, id: type, actions }] });
  }

  clickAt(point) {
    const [down, up] = ['pointerDown', 'pointerUp'].map((type) => ({ type, button: 0 }));
    return this.#perform('pointer', [{ type: 'pointerMove', ...point }, down, up]);
  }

  /** Returns the point that it clicked. */
  async click(selector, text) {
    const point = await this.waitFor(selector, text);
    await this.clickAt(point);
    return point;
  }

  type(text) {
    const press = (value) => ['keyDown', 'keyUp'].map((type) => ({ type, value }));
    return this.#perform('key', [...text].flatMap(press));
  }

  async close() {
    const exited = once(this.#process, 'exit');
    this.#process.kill();
    await exited;
  }
}
