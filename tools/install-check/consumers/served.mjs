// Starts `warpline serve` with its arguments, asks for an answer, stops it, and prints the answer.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';

const args = [
  'node_modules/.bin/warpline',
  'serve',
  ...process.argv.slice(2),
  '--port=0',
  '--json',
];
const server = spawn(process.execPath, args, { stdio: ['ignore', 'pipe', 'inherit'] });
const ended = once(server, 'close');
try {
  const { url, models } = JSON.parse(await once(server.stdout, 'data'));
  const ask = async (request) => {
    const messages = [{ role: 'user', content: 'Once upon a time,' }];
    const response = await fetch(`${url}/v1/chat/completions`, {
      method: 'POST',
      headers: { 'Content-Type': 'application/json' },
      body: JSON.stringify({ model: models[0], messages, temperature: 0, ...request }),
    });
    if (!response.ok) assert.fail(await response.text());
    return (await response.json()).choices[0].message.content;
  };
  // A schema loads the grammar library, which nothing else does.
  const schema = { type: 'json_schema', json_schema: { name: 'one', schema: { const: 1 } } };
  const answers = [ask({ max_tokens: 2 }), ask({ max_tokens: 1, response_format: schema })];
  console.log(JSON.stringify(await Promise.all(answers)));
} finally {
  server.kill('SIGTERM');
}
assert.deepEqual(await ended, [0, null]);
