// Signing in, other tabs, and what becomes of a page when its daemon goes away.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { scenario } from './scenario.js';
import { Yard, assertAccessible, isLive, press, sees, visit } from './yard.js';

const SIGNED_OUT = 'Sign in from a terminal';

scenario('a link signs in once, leaves the address, and serves a reload and a second tab', async (yard, context) => {
  const { url } = await yard.coyard(['ui']);
  const page = await context.newPage();
  await page.goto(url);
  await sees(page, 'Nothing has run yet.');
  assert(!page.url().includes('token'));
  assert.equal(await page.evaluate(() => document.cookie), '');
  await assertAccessible(page);

  await visit(page, `project?project=${yard.project}`);
  await page.reload();
  const second = await context.newPage();
  await second.goto(page.url());
  await press(second, 'Pause the queue of app');
  await press(page, 'Resume the queue of app');
  await second.getByRole('button', { name: 'Pause' }).waitFor();

  yard.expectsFailedRequests = true;
  await context.clearCookies();
  await second.goto(url);
  await sees(second, SIGNED_OUT);
  await assertAccessible(second);
});

scenario('a page carries on through a restart and a crash, and is sent what it missed', async (yard, context) => {
  yard.expectsFailedRequests = true;
  await yard.finish('echo before');
  const page = await yard.signIn(context);
  await sees(page, 'echo before');
  const subscriptions = [];
  page.on('websocket', (socket) => subscriptions.push(new URL(socket.url()).searchParams.get('after')));
  await yard.shell('coyard daemon restart');
  await yard.finish('echo after the restart');
  await sees(page, 'echo after the restart');
  assert(Number(subscriptions[0]) > 0);

  await yard.detach('echo interrupted; sleep 600');
  await page.locator('samp', { hasText: 'interrupted' }).waitFor();
  await yard.killDaemon();
  await sees(page, 'The connection to the daemon is lost');
  await assertAccessible(page);
  await yard.shell('coyard daemon start');
  await isLive(page);

  await page.getByRole('button', { name: 'Retry' }).click();
  await assertAccessible(page);
  await press(page, 'Run it again');
  await page.locator('[data-state=running]').waitFor();
});

scenario('an expired sign-in says to run coyard ui, and heals when that is done', async (yard, context) => {
  yard.expectsFailedRequests = true;
  const page = await yard.signIn(context);
  await visit(page, 'history');
  await yard.killDaemon();
  await sees(page, 'is lost');
  const file = `${yard.home}/browser.json`;
  fs.writeFileSync(file, fs.readFileSync(file, 'utf8').replace(/"expires_at":"\d{4}/, '"expires_at":"2001'));
  await yard.coyard(['ui']);
  await sees(page, SIGNED_OUT);
  await sees(page, 'coyard ui');

  await yard.signIn(context);
  await page.getByRole('heading', { name: 'History' }).waitFor();
  await isLive(page);
  await yard.shell('coyard daemon stop');
  await sees(page, 'The daemon has been stopped. Run coyard ui');
});

scenario('a page whose code could not be fetched loads by itself later', async (yard, context) => {
  yard.expectsFailedRequests = true;
  await context.route('**/pages/inbox.js', (route) => route.abort(), { times: 1 });
  const page = await yard.signIn(context);
  await visit(page, 'inbox');
  await sees(page, 'No unread messages');
});

scenario('two daemons can be used from one browser', async (yard, context) => {
  const other = new Yard();
  try {
    const pages = [await yard.signIn(context), await other.signIn(context)];
    for (const page of pages) {
      await press(page, 'Pause the queue of app');
      await page.getByRole('button', { name: 'Resume' }).waitFor();
      await page.close();
    }
  } finally {
    await other.remove();
  }
});

scenario('eight tabs that follow output leave connections for everything else', async (yard, context) => {
  const latch = await yard.latch('go');
  const id = await yard.detach(`echo first-$$; ${latch.wait}; echo second-$$; sleep 600`);
  const pages = [await yard.signIn(context)];
  await visit(pages[0], `operations/${id}`);
  while (pages.length < 8) {
    pages.push(await context.newPage());
    await pages.at(-1).goto(pages[0].url());
    await sees(pages.at(-1), /first-\d/);
  }
  const waiting = await pages[0].evaluate(async () => (await navigator.locks.query()).held.length);
  assert(waiting <= 3);
  await latch.release();
  for (const page of pages) await sees(page, /second-\d/);
});
