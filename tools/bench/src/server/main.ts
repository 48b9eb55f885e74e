import { openCuda } from '@warpline/cuda-core';
import { program } from 'commander';
import { Report } from '../report/report';
import { soak, SOAK_METRICS } from './soak';
import { measureSpeed, SPEED_METRICS } from './speed';

interface Options {
  llamaCpp?: string;
  tokens?: number;
  soak?: number;
  backend: 'cuda' | 'sim';
}

async function run(model: string, options: Options): Promise<void> {
  const { backend, llamaCpp, tokens = options.soak ? 32 : 128 } = options;
  await using on = openCuda({ backend }).device(0).primaryContext();
  const report = new Report('server', { ...SPEED_METRICS, ...SOAK_METRICS }, on.device.name);
  const setting = { model, on, flags: ['--backend', backend], tokens, llamaCpp };
  await (options.soak ? soak(report, setting, options.soak) : measureSpeed(report, setting));
  report.finish();
}

// Exiting ends the servers that it started.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));

void program
  .description('Times `warpline serve`, or soaks it. Exits 1 if a target is missed.')
  .argument('<model>', 'a GGUF file: 8B for the speeds, and 1B for the soak')
  .option('--llama-cpp <folder>', "llama.cpp's programs, built for this GPU")
  .option('--tokens <n>', 'the tokens of each answer (default: 128, or 32 in the soak)', Number)
  .option('--soak <seconds>', 'soak three copies of the model, and time nothing', Number)
  .option('--backend <name>', 'cuda or sim', 'cuda')
  .action(run)
  .parseAsync();
