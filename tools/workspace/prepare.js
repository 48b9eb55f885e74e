// npm runs this after every install in the checkout, where there is nothing to do, and again when
// it packs a temporary clone for `npm install git+...`, where the command must be built first.
const { execSync } = require('node:child_process');
const { realpathSync } = require('node:fs');
const { sep } = require('node:path');

const startedIn = realpathSync(process.env.INIT_CWD ?? '.');
if (!(startedIn + sep).startsWith(process.cwd() + sep)) {
  // CI has checked the types, and an install need not wait for that again.
  execSync('tsc --build apps/cli --noCheck', { stdio: 'inherit' });
}
