// The real binary in a directory of its own, and a real browser to look at it with.

import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { promisify } from 'node:util';
import axe from 'axe-core';
import { chromium } from 'playwright-core';

/** How long a test waits for anything before it fails. Nothing should come near it. */
export const TIMEOUT = Number(process.env.COYARD_TEST_TIMEOUT ?? 60) * 1000;

export function launch() {
  const candidates = process.env.PATH.split(path.delimiter).map((directory) => path.join(directory, 'chromium'));
  const executablePath = candidates.find((file) => fs.existsSync(file));
  assert(executablePath, 'chromium is not on PATH');
  const args = [
    '--disable-gpu',
    '--disable-quic',
    '--disable-background-networking',
    '--disable-component-update',
    '--disable-sync',
  ];
  return chromium.launch({ executablePath, args });
}

export class Sandbox {
  root = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'coyard-')));
  home = path.join(this.root, 'home');
  project = this.directory('app');
  env = {
    PATH: `${path.dirname(process.env.COYARD)}:${process.env.PATH}`,
    HOME: this.root,
    COYARD_HOME: this.home,
    COYARD_CONFIG: path.join(this.root, 'config.toml'),
    GIT_CONFIG_NOSYSTEM: '1',
  };
  /** What pages have logged as errors, thrown, or been refused by their policy. */
  problems = [];
  /** Failed requests are logged too, which is no fault while a test provokes them. */
  expectsFailedRequests = false;

  directory(name) {
    fs.mkdirSync(path.join(this.root, name), { recursive: true });
    return path.join(this.root, name);
  }

  write(name, contents, directory = this.project) {
    fs.writeFileSync(path.join(directory, name), contents);
  }

  read(name) {
    return fs.readFileSync(path.join(this.project, name), 'utf8');
  }

  async shell(script, { cwd = this.project, env } = {}) {
    const running = promisify(execFile)('sh', ['-ec', script], { cwd, env: { ...this.env, ...env }, timeout: TIMEOUT });
    running.child.stdin.end();
    return (await running).stdout.trim();
  }

  /** Runs coyard with `--json`, and returns `data`. */
  async coyard(args, options) {
    const quoted = args.map((arg) => `'${arg.replaceAll("'", "'\\''")}'`).join(' ');
    return JSON.parse(await this.shell(`"${process.env.COYARD}" --json ${quoted} </dev/null`, options)).data;
  }

  /** Queues a shell script, and returns the operation's ID. */
  async detach(script, flags = [], options = {}) {
    return (await this.coyard(['run', '--detach', ...flags, '--', 'sh', '-c', script], options)).operation.id;
  }

  /** Runs a shell script to its end, whatever that is. */
  async finish(script, flags, options) {
    const id = await this.detach(script, flags, options);
    await this.coyard(['op', 'wait', id]).catch(() => {});
    return id;
  }

  async operations() {
    return (await this.coyard(['op', 'list', '--all-projects', '--limit', '1000'])).items;
  }

  /** A point at which one script stops until it is released. */
  async latch(name) {
    const file = path.join(this.root, `${name}.latch`);
    await this.shell(`mkfifo ${file}`);
    return { wait: `read _ < ${file}`, release: () => this.shell(`echo > ${file}`) };
  }

  async repository(cwd = this.project) {
    this.write('.gitconfig', '[user]\nname = Test\nemail = test@example.invalid\n', this.root);
    await this.shell('git init -qb main; git add -A; git commit -q --allow-empty -m Begin', { cwd });
  }

  /** The options under which a command acts as a new agent. */
  async agent(name, cwd = this.project) {
    return { cwd, env: { COYARD_TOKEN_FILE: (await this.coyard(['agent', 'add', name], { cwd })).token_file } };
  }

  /** Creates a task, runs `script` in its worktree and submits the result. Returns its ID. */
  async submittedTask(title, script, agent) {
    const { task_id } = await this.coyard(['task', 'create', title]);
    await this.shell(script, { cwd: (await this.coyard(['task', 'claim', task_id], agent)).worktree });
    await this.coyard(['task', 'submit', task_id, '--commit', '--summary', title], agent);
    return task_id;
  }

  async killDaemon() {
    process.kill((await this.coyard(['daemon', 'status'])).pid, 'SIGKILL');
  }

  /** A browser profile with nothing in it. */
  async profile(browser, options) {
    const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, ...options });
    context.setDefaultTimeout(TIMEOUT);
    context.on('weberror', (fault) => this.problems.push(fault.error().stack));
    context.on('console', (message) => {
      const isExpected =
        this.expectsFailedRequests && /^(Failed to load resource|WebSocket connection to)/.test(message.text());
      if (['error', 'warning'].includes(message.type()) && !isExpected) this.problems.push(message.text());
    });
    return context;
  }

  /** A new tab, opened as `coyard ui` would. */
  async signIn(context, options) {
    const page = await context.newPage();
    await page.goto((await this.coyard(['ui'], options)).url);
    await isLive(page);
    return page;
  }

  async remove() {
    // Only a daemon can stop what a killed one left running.
    await this.shell('coyard daemon start; coyard daemon stop', { cwd: this.root });
    fs.rmSync(this.root, { recursive: true, force: true });
  }
}

export const isLive = (page) => page.locator('[data-connection=live]').waitFor();
export const waitForText = (page, text) => page.getByText(text).filter({ visible: true }).first().waitFor();
export const button = (page, name) => page.getByRole('button', { name, exact: true });
export const press = (page, name) => button(page, name).click();
export const answer = (page, verb) => press(page.getByRole('dialog'), verb);
export const row = (page, state, text) => page.locator(`.row[data-state=${state}]`, { hasText: text });

/** Returns once the new page is shown, which is when the UI marks the visit as seen. */
export async function visit(page, place) {
  const address = new URL(`#/${place}`, page.url()).href;
  if (address === page.url()) return;
  await page.goto(address);
  await page.waitForFunction(() => history.state === 'seen');
}

/** Fails on any serious finding of axe-core, in either colour scheme, and on a page wider than a narrow window. */
export async function assertAccessible(page) {
  await page.locator('.loading').first().waitFor({ state: 'detached' });
  await page.evaluate(axe.source);
  for (const [colorScheme, width] of [
    ['dark', 380],
    ['light', 1280],
  ]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 800 });
    const { violations } = await page.evaluate(() =>
      globalThis.axe.run({ preload: false, resultTypes: ['violations'] }),
    );
    const serious = violations.filter(({ impact }) => impact === 'serious' || impact === 'critical');
    const findings = serious.flatMap(({ id, nodes }) =>
      nodes.map((node) => `${id}: ${node.html}: ${node.failureSummary}`),
    );
    assert.deepEqual(findings, [], `${page.url()} in ${colorScheme}`);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width, `the width of ${page.url()}`);
  }
}
