// Stages a day's work, and takes the README's picture of it.
//   COYARD=$PWD/target/debug/coyard node tests/browser/screenshot.js man/ui.png

import { setTimeout as pause } from 'node:timers/promises';
import { Yard, launch, sees } from './yard.js';

/** Stand-ins for the tools that the staged projects use. */
const TOOLS = {
  cargo: String.raw`for crate in libc serde hyper rustls ledger-core; do printf '\033[1;32m   Compiling\033[0m %s v1.4.2\n' $crate; sleep .3; done
    case $1 in
      clippy) printf '\033[1;31merror\033[0m: unused variable: \140rate\140\n  \033[1;34m-->\033[0m src/tax.rs:41:9\n'; exit 101;;
      build) sleep 900;;
    esac`,
  npm: String.raw`[ "$1" = ci ] && exec sleep 3; printf '\033[32m✓\033[0m checkout/payment.spec.ts (14 of 31)\n'; sleep 900`,
  python: String.raw`case $1 in prepare.py) exec sleep 2;; esac; printf 'epoch %s/40  loss 0.%s  1180 img/s\n' $(($$ % 30 + 3)) $(($$ % 700 + 200)); sleep 900`,
  make: 'echo "built 214 pages"; sleep 1.4',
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

export async function stage(yard) {
  const bin = yard.directory('bin');
  for (const [name, script] of Object.entries(TOOLS)) yard.write(name, `#!/bin/sh\n${script}\n`, bin);
  await yard.shell(`chmod +x ${bin}/*`);
  yard.env.PATH = `${bin}:${yard.env.PATH}`;
  yard.write('config.toml', '[gates]\ngpu = ["0", "1"]\nheavy = 1', yard.root);
  const [docs, ledger, storefront, vision] = ['handbook', 'ledger', 'storefront', 'vision'].map((name) =>
    yard.directory(`src/${name}`),
  );
  yard.project = storefront;
  yard.write('coyard.toml', STOREFRONT);
  await yard.repository();
  await Promise.all([
    yard.shell('coyard run -- make check; coyard run -- make html; coyard queue pause; coyard run -d -- make publish', {
      cwd: docs,
    }),
    yard.shell(
      `coyard run -d -- cargo test; coyard run -d -- cargo clippy --all-targets
      coyard run -d --gate heavy -- cargo build --release; coyard run -d --label v2.3 -- ./deploy.sh staging`,
      { cwd: ledger },
    ),
    yard.shell('coyard up; coyard run -- make schema; coyard do -d e2e; coyard run -d --gate heavy -- npm run build'),
    yard.shell(
      `coyard run -- python prepare.py
      for rate in 0.1 0.03 0.01; do coyard run -d --parallel --gate gpu --label sweep -- python train.py --lr $rate; done`,
      { cwd: vision },
    ),
  ]);
  const ada = await yard.agent('ada');
  await yard.coyard(
    ['send', 'operator', 'Should guests be able to save a basket, or only those with an account?'],
    ada,
  );
  return ada;
}

if (process.argv[1] === import.meta.filename) {
  const [yard, browser] = [new Yard(), await launch()];
  try {
    await stage(yard);
    const page = await yard.signIn(await yard.profile(browser, { viewport: { width: 1320, height: 680 } }));
    await sees(page, 'payment.spec.ts');
    await pause(20_000);
    await page.screenshot({ path: process.argv[2] });
  } finally {
    await browser.close();
    await yard.remove();
  }
}
