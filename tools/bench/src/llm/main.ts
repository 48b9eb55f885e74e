import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { type Context, openCuda } from '@warpline/cuda-core';
import { loadLlm } from '@warpline/llm';
import { openModel } from '@warpline/model-cache';
import { program } from 'commander';
import { Report } from '../report/report';
import { median } from '../statistics';
import { LlamaCpp } from './llama-cpp';
import { overheadOf, shareOfToken, speedOf } from './warpline';
import { METRICS, MODELS, PEER, shareOf, WORKS } from './works';

const PROMPT = 'Hello';
const COMMAND = join(__dirname, '../../../../bin/warpline.js');

interface Options {
  models: string;
  llamaCpp: string;
  rounds: number;
}

/** Seconds until a command prints something beyond the prompt. */
async function firstToken([file, ...flags]: string[]): Promise<number> {
  const start = performance.now();
  const child = spawn(file, flags, { stdio: ['ignore', 'pipe', 'ignore'] });
  let [output, seconds] = ['', 0];
  child.stdout.on('data', (text) => {
    if ((output += text).replace(PROMPT, '').trim()) seconds ||= (performance.now() - start) / 1000;
  });
  const [status] = await once(child, 'close');
  if (status !== 0 || !seconds) throw new Error(`${file} ${flags.join(' ')} gave no token`);
  return seconds;
}

async function measureStart(report: Report, peer: LlamaCpp, file: string, rounds: number) {
  const ours = [
    process.execPath,
    COMMAND,
    'generate',
    file,
    '--prompt',
    PROMPT,
    '--tokens',
    '1',
    '--temperature',
    '0',
  ];
  const commands = [ours, ...peer.starts(file, PROMPT)];
  // The first start of each fills its caches.
  for (const command of commands) await firstToken(command);
  const times = commands.map((): number[] => []);
  for (let round = 0; round < rounds; round++) {
    for (const [i, command] of commands.entries()) times[i].push(await firstToken(command));
  }
  const [best] = times.slice(1).sort((a, b) => median(a) - median(b));
  for (const firstToken of times[0]) report.add('Warpline', { firstToken });
  for (const firstToken of best) report.add(PEER, { firstToken });
}

async function measureModel(
  report: Report,
  peer: LlamaCpp,
  on: Context,
  name: string,
  options: Options,
) {
  const file = join(options.models, `${name}.gguf`);
  await using model = await openModel(file);
  await using llm = await loadLlm(model, { on });
  if (name === MODELS[0]) report.add('Warpline', { overhead: await overheadOf(llm, model, on) });

  await peer.check(file, llm);

  for (const work of WORKS.filter((one) => one.model === name)) {
    const add = (contender: string, speed: number) => {
      report.add(contender, {
        [work.title]: speed,
        [shareOf(work)]: speed * shareOfToken(model, on, work),
      });
      console.error(contender, work.title, speed);
    };
    await speedOf(llm, work);
    for (let round = 0; round < options.rounds; round++) add('Warpline', await speedOf(llm, work));
    for (const speed of peer.speeds(file, work, options.rounds)) add(PEER, speed);
    report.save();
  }
}

async function run(options: Options): Promise<void> {
  const cuda = openCuda();
  if (cuda.backend !== 'cuda') program.error('This benchmark is for real GPUs');
  const report = new Report('llm', METRICS, cuda.device(0).name);
  const peer = new LlamaCpp(options.llamaCpp);
  using on = cuda.device(0).primaryContext();
  for (const name of MODELS) await measureModel(report, peer, on, name, options);
  await measureStart(report, peer, join(options.models, `${MODELS[0]}.gguf`), options.rounds);
  report.finish();
}

void program
  .description('Times text generation beside llama.cpp. Exits 1 if a target is missed.')
  .requiredOption('--models <folder>', `holds ${MODELS.map((name) => `${name}.gguf`).join(', ')}`)
  .requiredOption('--llama-cpp <folder>', "llama.cpp's programs, built for this GPU")
  .option('--rounds <count>', 'rounds of each work', Number, 5)
  .action(run)
  .parseAsync();
