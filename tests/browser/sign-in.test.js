// Signing in, other tabs, and what becomes of a page when its daemon goes away.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { scenario } from './scenario.js';
import { Sandbox, assertAccessible, isLive, press, waitForText, visit } from './sandbox.js';

const SIGNED_OUT = 'Sign in from a terminal';

scenario('a link signs in once, leaves the address, and serves a reload and a second tab', async (sandbox, context) => {
  const { url } = await sandbox.coyard(['ui']);
  const page = await context.newPage();
  await page.goto(url);
  await waitForText(page, 'Nothing has run yet.');
  assert(!page.url().includes('token'));
  assert.equal(await page.evaluate(() => document.cookie), '');
  await assertAccessible(page);

  await visit(page, `project?project=${sandbox.project}`);
  await page.reload();
  const second = await context.newPage();
  await second.goto(page.url());
  await press(second, 'Pause the queue of app');
  await press(page, 'Resume the queue of app');
  await second.getByRole('button', { name: 'Pause' }).waitFor();

  sandbox.expectsFailedRequests = true;
  await context.clearCookies();
  await second.goto(url);
  await waitForText(second, SIGNED_OUT);
  await assertAccessible(second);
});

scenario('a page carries on through a restart and a crash, and is sent what it missed', async (sandbox, context) => {
  sandbox.expectsFailedRequests = true;
  await sandbox.finish('echo before');
  const page = await sandbox.signIn(context);
  await waitForText(page, 'echo before');
  const subscriptions = [];
  page.on('websocket', (socket) => subscriptions.push(new URL(socket.url()).searchParams.get('after')));
  await sandbox.shell('coyard daemon restart');
  await sandbox.finish('echo after the restart');
  await waitForText(page, 'echo after the restart');
  assert(Number(subscriptions[0]) > 0);

  await sandbox.detach('echo $PPID > keeper; echo interrupted; sleep 600');
  await page.locator('samp', { hasText: 'interrupted' }).waitFor();
  await sandbox.killDaemon();
  // With its keeper gone too, no one knows how far the command got.
  process.kill(Number(sandbox.read('keeper')), 'SIGKILL');
  await waitForText(page, 'The connection to the daemon is lost');
  await assertAccessible(page);
  await sandbox.shell('coyard daemon start');
  await isLive(page);

  await page.getByRole('button', { name: 'Retry' }).click();
  await assertAccessible(page);
  await press(page, 'Run it again');
  await page.locator('[data-state=running]').waitFor();
});

scenario('an expired sign-in says to run coyard ui, and recovers when that is done', async (sandbox, context) => {
  sandbox.expectsFailedRequests = true;
  const page = await sandbox.signIn(context);
  await visit(page, 'history');
  await sandbox.killDaemon();
  await waitForText(page, 'is lost');
  const file = `${sandbox.home}/browser.json`;
  fs.writeFileSync(file, fs.readFileSync(file, 'utf8').replace(/"expires_at":"\d{4}/, '"expires_at":"2001'));
  await sandbox.coyard(['ui']);
  await waitForText(page, SIGNED_OUT);
  await waitForText(page, 'coyard ui');

  await sandbox.signIn(context);
  await page.getByRole('heading', { name: 'History' }).waitFor();
  await isLive(page);
  await sandbox.shell('coyard daemon stop');
  await waitForText(page, 'The daemon has been stopped. Run coyard ui');
});

scenario('a page whose code could not be fetched loads by itself later', async (sandbox, context) => {
  sandbox.expectsFailedRequests = true;
  await context.route('**/pages/inbox.js', (route) => route.abort(), { times: 1 });
  const page = await sandbox.signIn(context);
  await visit(page, 'inbox');
  await waitForText(page, 'No unread messages');
});

scenario('two daemons can be used from one browser', async (sandbox, context) => {
  const other = new Sandbox();
  try {
    const pages = [await sandbox.signIn(context), await other.signIn(context)];
    for (const page of pages) {
      await press(page, 'Pause the queue of app');
      await page.getByRole('button', { name: 'Resume' }).waitFor();
      await page.close();
    }
  } finally {
    await other.remove();
  }
});

scenario('eight tabs that follow output leave connections for everything else', async (sandbox, context) => {
  const latch = await sandbox.latch('go');
  const id = await sandbox.detach(`echo first-$$; ${latch.wait}; echo second-$$; sleep 600`);
  const pages = [await sandbox.signIn(context)];
  await visit(pages[0], `operations/${id}`);
  while (pages.length < 8) {
    pages.push(await context.newPage());
    await pages.at(-1).goto(pages[0].url());
    await waitForText(pages.at(-1), /first-\d/);
  }
  const waiting = await pages[0].evaluate(async () => (await navigator.locks.query()).held.length);
  assert(waiting <= 3);
  await latch.release();
  for (const page of pages) await waitForText(page, /second-\d/);
});

scenario('an open page finds the next daemon after a crash and a stop', async (sandbox, context) => {
  sandbox.expectsFailedRequests = true;
  const page = await sandbox.signIn(context);
  await sandbox.killDaemon();
  await waitForText(page, 'is lost');
  await sandbox.shell('coyard daemon stop; coyard daemon start');
  await sandbox.signIn(context);
  await isLive(page);
});

scenario('work that goes through a restart and a crash reads as one operation', async (sandbox, context) => {
  sandbox.expectsFailedRequests = true;
  const latch = await sandbox.latch('go');
  const id = await sandbox.detach(`echo before-$$; ${latch.wait}; echo after-$$`);
  const page = await sandbox.signIn(context);
  await visit(page, `operations/${id}`);
  await waitForText(page, /before-\d/);
  await sandbox.shell('coyard daemon restart');
  await sandbox.killDaemon();
  await sandbox.shell('coyard daemon start');
  await latch.release();
  await page.locator('.heading .badge', { hasText: 'succeeded' }).waitFor();
  await waitForText(page, /after-\d/);
  await waitForText(page, 'went on through a restart');
  assert.equal(await page.locator('.log-block > div').count(), 2);
  assert.equal(await page.getByRole('heading', { name: 'Attempts' }).count(), 0);
  for (const [place, entry] of [
    ['', '.row'],
    ['timeline', '.bar'],
    ['history', '.row'],
  ]) {
    await visit(page, place);
    await page.locator(entry).first().waitFor();
    assert.deepEqual([await page.locator(entry).count(), await page.locator('.counter').count()], [1, 0], place);
  }
});

scenario('coyard ui hands its link to the desktop’s opener, or to BROWSER', async (sandbox, context) => {
  const [bin, opened] = [sandbox.directory('bin'), `${sandbox.root}/opened`];
  const desktop = process.platform === 'darwin' ? 'open' : 'xdg-open';
  for (const name of [desktop, 'mine']) sandbox.write(name, `#!/bin/sh\necho "${name} $*" > ${opened}`, bin);
  await sandbox.shell(`chmod +x ${bin}/*; mkfifo ${opened}`);
  const page = await context.newPage();
  for (const [BROWSER, opener] of [
    ['', desktop],
    ['mine', 'mine'],
  ]) {
    const env = { PATH: `${bin}:${sandbox.env.PATH}`, BROWSER };
    const url = await sandbox.shell('coyard ui', { env });
    assert.equal(await sandbox.shell(`cat ${opened}`), `${opener} ${url}`);
    await page.goto('about:blank');
    await page.goto(url);
    await isLive(page);
  }
});
