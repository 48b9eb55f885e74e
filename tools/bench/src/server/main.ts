// Times `warpline serve` beside the library and llama-server, and soaks it. It prints JSON lines.
import { openCuda } from '@warpline/cuda-core';
import { loadLlm } from '@warpline/llm';
import { Command } from 'commander';
import { mkdtempSync, readFileSync, rmSync, statSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { median, rounded } from '../statistics';
import { complete, type Server, startServer } from './clients';

const command = new Command()
  .argument('<model>', 'a GGUF file')
  .option('--llama-server <path>', "llama.cpp's server, built for this GPU")
  .option('--tokens <n>', 'the tokens of each answer', Number, 128)
  .option('--soak <seconds>', 'soak three copies of the model, and time nothing else', Number)
  .option('--backend <name>', 'cuda or sim', 'cuda')
  .parse();
const [model] = command.args;
const options = command.opts<{
  llamaServer?: string;
  tokens: number;
  soak?: number;
  backend: 'cuda' | 'sim';
}>();
const { backend, tokens } = options;

const [CLIENTS, SOAK_CLIENTS, ROUNDS] = [32, 64, 3];
const NAMES = ['a', 'b', 'c'];

const print = (report: object) => console.log(JSON.stringify({ backend, ...report }));
const sum = (values: readonly number[]) => values.reduce((a, b) => a + b, 0);
const promptOf = (client: number) =>
  Array.from({ length: 16 }, (_, i) => 300 + ((client + i * i) % 200));
const bodyOf = (client: number, name = 'a') => ({
  model: name,
  prompt: promptOf(client),
  max_tokens: tokens,
  temperature: 0,
});

/** Serves the model under three names, in a budget that holds so many of them. */
async function serve(folder: string, atOnce: number): Promise<Server> {
  const budget = Math.ceil(statSync(model).size * (1.5 * atOnce + 0.1));
  const args = ['serve', folder, '--budget', `${budget}`, '--backend', backend];
  return startServer(process.execPath, [
    resolve(__dirname, '../../../../bin/warpline.js'),
    ...args,
  ]);
}

/** The median tokens a second of all the clients together, after a round to warm up. */
async function speedOf(run: (client: number) => Promise<number>): Promise<number> {
  const speeds: number[] = [];
  for (let round = 0; round <= ROUNDS; round++) {
    const began = performance.now();
    const counts = await Promise.all(Array.from({ length: CLIENTS }, (_, client) => run(client)));
    if (counts.includes(0)) throw new Error('A request failed');
    if (round > 0) speeds.push((1000 * sum(counts)) / (performance.now() - began));
  }
  return rounded(median(speeds));
}

const speedOver = (server: Server) =>
  speedOf(async (client) => (await complete(server, bodyOf(client))).tokens);

async function time(folder: string): Promise<void> {
  {
    await using on = openCuda({ backend }).device(0).primaryContext();
    await using llm = await loadLlm(model, { on });
    const run = (client: number) =>
      llm.generate(promptOf(client), { maxTokens: tokens, temperature: 0 }).result();
    print({
      work: 'library',
      tokensPerSecond: await speedOf(async (client) => (await run(client)).tokens.length),
    });
  }
  {
    await using server = await serve(folder, 1);
    print({ work: 'warpline serve', tokensPerSecond: await speedOver(server) });
    const seconds: number[] = [];
    for (const name of NAMES.toReversed())
      seconds.push((await complete(server, { ...bodyOf(0, name), max_tokens: 1 })).firstSeconds);
    print({
      work: 'first token after a swap, from the page cache',
      seconds: rounded(median(seconds)),
    });
  }
  if (options.llamaServer) {
    const args = ['-m', model, '-ngl', 99, '-fa', 'on', '-np', CLIENTS, '-c', CLIENTS * 512];
    await using server = await startServer(options.llamaServer, args.map(String));
    print({ work: 'llama-server', tokensPerSecond: await speedOver(server) });
  }
}

async function soak(folder: string, seconds: number): Promise<void> {
  await using server = await serve(folder, 2);
  const counts = { answered: 0, refused: 0, left: 0, failed: 0 };
  const visit = async (client: number, turn: number) => {
    const body = bodyOf(client, NAMES[(turn + (client >> 5)) % NAMES.length]);
    const kind = (['refused', 'left'] as const).at((client + turn) % 8) ?? 'answered';
    const answer = await complete(
      server,
      kind === 'refused' ? { ...body, n: 0 } : body,
      kind === 'left',
    );
    const isRight =
      answer.status === (kind === 'refused' ? 400 : 200) &&
      (kind !== 'answered' || answer.tokens > 0);
    counts[isRight ? kind : 'failed']++;
  };
  for (let part = 1; part <= 4; part++) {
    const end = performance.now() + 250 * seconds;
    const client = async (_: unknown, id: number) => {
      for (let turn = 0; performance.now() < end; turn++) await visit(id, turn);
    };
    await Promise.all(Array.from({ length: SOAK_CLIENTS }, client));
    const metrics = await (await fetch(`${server.url}/metrics`)).text();
    const total = (name: string) =>
      sum(
        [...metrics.matchAll(RegExp(`^warpline_${name}\\S* (.+)`, 'gm'))].map(([, value]) =>
          Number(value),
        ),
      );
    const resident = /VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${server.pid}/status`, 'utf8'))?.[1];
    const memory = {
      residentMiB: Number(resident) >> 10,
      deviceFreeMiB: Math.round(total('device_free_bytes') / 2 ** 20),
    };
    print({
      work: `soak, quarter ${part}`,
      ...counts,
      loads: total('model_loads_total'),
      ...memory,
    });
  }
  if (counts.failed > 0) process.exitCode = 1;
}

const folder = mkdtempSync(join(tmpdir(), 'warpline-bench-'));
for (const name of NAMES) symlinkSync(resolve(model), join(folder, `${name}.gguf`));
void (options.soak ? soak(folder, options.soak) : time(folder)).finally(() =>
  rmSync(folder, { recursive: true }),
);
