// An operation's log.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import { INITIAL_STATE, linesOf, parse } from '../../src/web/log/ansi.js';
import { scenario } from './scenario.js';
import { press, waitForText, visit } from './sandbox.js';

const LINES = '.log-lines > * > div';
const lines = (page) => page.locator(LINES).evaluateAll((all) => all.map((line) => line.textContent));
const line = (page, text) => page.locator('.log-lines').getByText(text, { exact: true });

async function open(sandbox, context, id) {
  const page = await sandbox.signIn(context);
  await visit(page, `operations/${id}`);
  return page;
}

/** Keeps scrolling to one edge until the line that reads `text` is in the document. */
function scrollUntil(page, edge, text) {
  const step = ([edge, text, selector]) => {
    document.querySelector('.log-lines').scrollTop = edge === 'top' ? 0 : 1e9;
    return [...document.querySelectorAll(selector)].some((line) => line.textContent === text);
  };
  return page.waitForFunction(step, [edge, text, LINES]);
}

async function assertConsecutive(page) {
  // The last one may be waiting for its end.
  const shown = (await lines(page)).slice(0, -1);
  const first = parseInt(shown[0]);
  assert.deepEqual(
    shown,
    shown.map((_, index) => `${first + index} é€`),
  );
  assert(shown.length < 12_000);
}

test('output reads the same wherever it is cut', () => {
  const output = 'a\x1b[1;38;5;196mb\x1b[0m\r\n1%\r\x1b[K2%\r\n\x1b]8;;http://x\x1b\\link\x1b]8;;\x1b\\\x1b(B\x07 c\n';
  const characters = (lines) =>
    lines.map((line) => line.flatMap(({ text, style }) => [...text].map((it) => [it, style])));
  const whole = parse(INITIAL_STATE, output).lines;
  assert.deepEqual(
    whole.map((line) => line.map(({ text }) => text).join('')),
    ['ab', '2%', 'link c'],
  );
  assert.deepEqual(whole[0][1].style, { bold: true, color: 'rgb(255 0 0)' });
  for (let cut = 0; cut < output.length; cut++) {
    const first = parse(INITIAL_STATE, output.slice(0, cut));
    assert.deepEqual(
      characters([...first.lines, ...parse(first.carry, output.slice(cut)).lines]),
      characters(whole),
      `at ${cut}`,
    );
  }
});

scenario('10,000 progress updates show as their latest frame, in colour', async (sandbox, context) => {
  const latch = await sandbox.latch('go');
  const script = `echo begin; ${latch.wait}; for n in $(seq 10000); do printf '\\r\\033[32mdone %s\\033[0m' $n; done; printf '\\n\\377end'`;
  const id = await sandbox.detach(script);
  const page = await open(sandbox, context, id);
  await line(page, 'begin').waitFor();
  await latch.release();
  for (const _ of ['live', 'afterwards']) {
    await line(page, '\ufffdend').waitFor();
    await line(page, 'begin').waitFor();
    assert.deepEqual(await lines(page), ['begin', 'done 10000', '\ufffdend'], _);
    assert.equal(await line(page, 'done 10000').evaluate((span) => getComputedStyle(span).color), 'rgb(111, 208, 140)');
    await page.reload();
  }
});

scenario(
  'a long log slides by in both directions with no gap, repeat or broken character',
  async (sandbox, context) => {
    const page = await open(sandbox, context, await sandbox.finish('seq 100000 | sed "s/$/ é€/"'));
    await line(page, '100000 é€').waitFor();
    await scrollUntil(page, 'top', '82000 é€');
    await assertConsecutive(page);
    await scrollUntil(page, 'bottom', '100000 é€');
    await assertConsecutive(page);
    await page.locator('.log-lines').press('Home');
    await line(page, '1 é€').waitFor();
    await scrollUntil(page, 'bottom', '18000 é€');
    await assertConsecutive(page);
    await scrollUntil(page, 'top', '1 é€');
    await assertConsecutive(page);
  },
);

scenario('scrolling up holds the reader’s place until they follow again', async (sandbox, context) => {
  const latch = await sandbox.latch('go');
  const page = await open(sandbox, context, await sandbox.detach(`seq 200; ${latch.wait}; seq 201 210; sleep 600`));
  await line(page, '200').waitFor();
  await page.locator('.log-lines').evaluate((log) => (log.scrollTop -= 100));
  await page.getByRole('button', { name: 'Follow', pressed: false }).waitFor();
  const before = await line(page, '180').boundingBox();
  await latch.release();
  await line(page, '210').waitFor();
  assert.deepEqual(await line(page, '180').boundingBox(), before);
  await press(page, 'Follow');
  await page.waitForFunction(() => {
    const log = document.querySelector('.log-lines');
    return log.scrollHeight - log.scrollTop - log.clientHeight < 2;
  });
});

scenario('search reaches what is not loaded, and the download is exact', async (sandbox, context) => {
  const script = "echo 'Needle (1)'; seq 50000; printf '\\033[31mneedle\\033[0m (2)\\n'; seq 50000";
  const page = await open(sandbox, context, await sandbox.finish(script));
  const found = (text) => page.locator('.found', { hasText: text }).waitFor();
  await line(page, '50000').waitFor();
  await page.keyboard.press('/');
  await page.keyboard.type('needle (\n');
  await found('Needle (1)');
  await page.keyboard.press('Enter');
  await found('needle (2)');
  assert.deepEqual(await page.evaluate(() => [...CSS.highlights.get('found')].map(String)), ['needle (']);
  await page.keyboard.press('Enter');
  await waitForText(page, 'Wrapped around');
  await found('Needle (1)');
  await page.keyboard.type('x\n');
  await waitForText(page, 'No match');

  const [download] = await Promise.all([
    page.waitForEvent('download'),
    page.getByRole('link', { name: 'Download' }).click(),
  ]);
  assert.equal(fs.readFileSync(await download.path(), 'utf8'), `${await sandbox.shell(script)}\n`);
});

scenario('an endless line and dropped output stay small, and the gap is named', async (sandbox, context) => {
  sandbox.write('config.toml', 'max_output = "1MiB"', sandbox.root);
  const page = await open(sandbox, context, await sandbox.finish('head -c 20000000 /dev/zero | tr "\\0" x; echo end'));
  await waitForText(page, /xend$/);
  await press(page, 'Go to the start');
  await waitForText(page, /Earlier output, up to .* is no longer kept/);
  assert((await lines(page)).join('').length < 400_000);
});

scenario('a flood of output is followed in bounded space, and can be cancelled', async (sandbox, context) => {
  sandbox.write('config.toml', 'max_output = "4MiB"', sandbox.root);
  const page = await open(
    sandbox,
    context,
    await sandbox.detach('trap "echo the end; exit 1" TERM; yes a line of moderate length'),
  );
  await page.locator('.log-position', { hasText: /\d{3}\.\d MiB|GiB/ }).waitFor();
  await press(page, 'Cancel');
  await line(page, 'the end').waitFor();
  assert((await lines(page)).length < 12_000);
});

scenario('a long line is whole wherever blocks begin, and `last` keeps to one operation', async (sandbox, context) => {
  const long = `BEGIN${'€'.repeat(15_000)}END`;
  sandbox.write('long', `first\r\n${long}\r\nlast\r\n`);
  const id = await sandbox.finish('cat long');
  const page = await open(sandbox, context, 'last');
  await page.waitForURL(new RegExp(id));
  await line(page, 'last').waitFor();
  await scrollUntil(page, 'top', 'first');
  assert.equal((await lines(page)).join(''), `first${long}last`);
});

scenario('a log can show when each line was printed', async (sandbox, context) => {
  const id = await sandbox.finish('echo one; sleep 1.1; echo two; printf three');
  const page = await open(sandbox, context, id);
  const timeOf = (text) => line(page, text).evaluate((it) => getComputedStyle(it, '::before').content);
  assert.equal(await timeOf('one'), 'none');
  await press(page, 'Times');
  await page.reload();
  const times = [await timeOf('one'), await timeOf('two'), await timeOf('three')];
  for (const time of times) assert.match(time, /\d:\d\d:\d\d/);
  assert.notEqual(times[0], times[1]);
});

test('what was written for a terminal reads as lines', () => {
  const output = 'Name: ab\b \bc\r\n\x1b[?1049h\x1b[1;1Htop\x1b[2Cright\x1b[2;1Hbelow\x1b[?1049l\r\n';
  const texts = linesOf(output).map((line) => line.map(({ text }) => text).join(''));
  assert.deepEqual(texts, ['Name: ac', 'top  right', 'below']);
});
