// Times the simulator beside plain JavaScript loops, in Node and then inside jest.
// Usage: node tools/bench/dist/simulator/main.js
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { measureSimulator } from './measure';

async function main(): Promise<void> {
  console.log(`In Node ${process.version}:`);
  console.table(await measureSimulator());

  console.log('Inside jest:');
  const config = { rootDir: __dirname, testRegex: 'inside-jest\\.js$', transform: {} };
  const jest = join(require.resolve('jest/package.json'), '../bin/jest.js');
  execFileSync(process.execPath, [jest, '--config', JSON.stringify(config)], { stdio: 'inherit' });
}

void main();
