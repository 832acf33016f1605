// Sets up a day's work, and takes the README's picture of it. It looks best with the font Inter installed.
//   COYARD=$PWD/target/debug/coyard node tests/browser/screenshot.js man/ui.png

import { setTimeout as sleep } from 'node:timers/promises';
import { Sandbox, launch, waitForText } from './sandbox.js';

/** Stand-ins for the tools that these projects use. */
const TOOLS = {
  cargo: String.raw`for crate in libc serde hyper rustls ledger-core; do printf '\033[1;32m   Compiling\033[0m %s v1.4.2\n' $crate; sleep .3; done
    case $1 in
      clippy) printf '\033[1;31merror\033[0m: unused variable: \140rate\140\n  \033[1;34m-->\033[0m src/tax.rs:41:9\n'; exit 101;;
      build) sleep 900;;
    esac`,
  npm: String.raw`[ "$1" = ci ] && exec sleep 3; printf '\033[32m✓\033[0m checkout/payment.spec.ts (14 of 31)\n'; sleep 900`,
  python: String.raw`case $1 in prepare.py) exec sleep 2;; esac; printf 'epoch %s/40  loss 0.%s  1180 img/s\n' $(($$ % 30 + 3)) $(($$ % 700 + 200)); sleep 900`,
  make: `[ "$1" != publish ] || { printf 'Publish 214 pages? [y/N] '; read answer; }; sleep 1.4`,
  serve: 'echo Ready; sleep 900',
};

const STOREFRONT = `
[actions.e2e]
description = "Browser tests against the local stack"
steps = [{ name = "install", run = "npm ci" }, { name = "test", run = "npm test" }]
[actions.deploy]
run = "make deploy"
[services.db]
run = "serve"
port = "auto"
ready = { output = "Ready" }
[services.api]
run = "serve"
port = "auto"
needs = ["db"]
ready = { output = "Ready" }
[services.web]
run = "serve"
port = "auto"
needs = ["api"]
ready = { output = "Ready" }`;

export async function populate(sandbox) {
  const bin = sandbox.directory('bin');
  for (const [name, script] of Object.entries(TOOLS)) sandbox.write(name, `#!/bin/sh\n${script}\n`, bin);
  await sandbox.shell(`chmod +x ${bin}/*`);
  sandbox.env.PATH = `${bin}:${sandbox.env.PATH}`;
  sandbox.write('config.toml', '[gates]\ngpu = ["0", "1"]\nheavy = 1', sandbox.root);
  const [docs, ledger, storefront, vision] = ['handbook', 'ledger', 'storefront', 'vision'].map((name) =>
    sandbox.directory(`src/${name}`),
  );
  sandbox.project = storefront;
  sandbox.write('coyard.toml', STOREFRONT);
  await sandbox.repository();
  await Promise.all([
    sandbox.shell(
      `coyard run -- make html; coyard run -d --terminal -- make publish; coyard run -d --at 02:00 -- make linkcheck`,
      { cwd: docs },
    ),
    sandbox.shell(
      `coyard run -d -- cargo test; coyard run -d -- cargo clippy --all-targets
      coyard run -d --gate heavy -- cargo build --release; coyard run -d --label v2.3 -- ./deploy.sh staging`,
      { cwd: ledger },
    ),
    sandbox.shell(
      'coyard up; coyard run -- make schema; coyard do -d e2e; coyard run -d --gate heavy -- npm run build',
    ),
    sandbox.shell(
      `coyard run -- python prepare.py
      for rate in 0.1 0.03 0.01; do coyard run -d --parallel --gate gpu --label sweep -- python train.py --lr $rate; done`,
      { cwd: vision },
    ),
  ]);
  const ada = await sandbox.agent('ada');
  await sandbox.coyard(
    ['send', 'operator', 'Should guests be able to save a basket, or only those with an account?'],
    ada,
  );
  return ada;
}

if (process.argv[1] === import.meta.filename) {
  const [sandbox, browser] = [new Sandbox(), await launch()];
  try {
    await populate(sandbox);
    const page = await sandbox.signIn(await sandbox.profile(browser, { viewport: { width: 1320, height: 680 } }));
    await waitForText(page, 'payment.spec.ts');
    await sleep(20_000);
    await page.screenshot({ path: process.argv[2] });
  } finally {
    await browser.close();
    await sandbox.remove();
  }
}
