import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import type { Backend } from '@warpline/cuda-core';
import { Command, InvalidArgumentError, Option } from 'commander';
import { assemble } from './assemble';
import { openBackend } from './backend';
import { casesOf, checkedInFamilies } from './cases/families';
import { fixtureNames } from './fixture';
import { localBuilds } from './local-builds';
import { plantedKernels, runPlanted } from './planted/planted-bugs';
import {
  measureReferences,
  recordedReferences,
  recordReferences,
  type Reference,
} from './references';
import { report } from './report';
import { runAll, type PoolOptions } from './worker-pool';

const home = join(__dirname, '..');

interface CommonOptions extends PoolOptions {
  family: RegExp;
  examples: number;
}

interface RunOptions extends CommonOptions {
  backend: Backend;
  record?: string;
  nvrtc: boolean;
}

interface ReplayOptions extends CommonOptions {
  fixtures: string;
  case: RegExp;
}

function fail(message: string): void {
  console.error(message);
  process.exitCode = 1;
}

async function compareWithSimulator(references: Reference[], options: CommonOptions) {
  if (references.length === 0) return fail('No case matches.');
  const launches = references.map(({ testCase }) => testCase);
  const simulated = await runAll('sim', launches, options);
  if (!report(references, simulated, options.examples)) process.exitCode = 1;
}

async function run(options: RunOptions): Promise<void> {
  const { backend, record } = options;
  console.log(`Comparing the simulator with ${openBackend(backend).device(0).name} (${backend})`);
  const all = [...checkedInFamilies];
  const builds = options.nvrtc ? localBuilds(join(home, 'src/cases/kernels')) : [];
  for (const build of await Promise.allSettled(builds)) {
    if (build.status === 'fulfilled') all.push(build.value);
    else fail(`The whole kernels did not compile: ${build.reason}`);
  }
  const families = all.filter(({ name }) => options.family.test(name));
  const references = await measureReferences(backend, families, options);
  if (record) recordReferences(record, backend, families, references);
  await compareWithSimulator(references, options);
}

async function replay(options: ReplayOptions): Promise<void> {
  const references = fixtureNames(options.fixtures)
    .filter((name) => options.family.test(name))
    .flatMap((name) => recordedReferences(options.fixtures, name))
    .filter(({ testCase }) => options.case.test(testCase.id));
  await compareWithSimulator(references, options);
}

async function assembleFamilies({ family }: Pick<CommonOptions, 'family'>): Promise<void> {
  const cases = checkedInFamilies.filter(({ name }) => family.test(name)).flatMap(casesOf);
  const complaints = await assemble(cases);
  complaints.forEach(fail);
  console.log(`ptxas refused ${complaints.length} of ${cases.length} cases.`);
}

function positive(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('Give a positive whole number.');
  return Number(text);
}

const pattern = (text: string) => new RegExp(text);
const program = new Command('differential');

const command = (name: string, description: string) =>
  program
    .command(name)
    .description(description)
    .option('--family <pattern>', 'only the families that match', pattern, /./);

const comparingCommand = (name: string, description: string) =>
  command(name, description)
    .option('--examples <count>', 'differing values to print for each case', positive, 3)
    .option('--jobs <count>', 'worker processes', positive, Math.min(availableParallelism(), 8))
    .option('--timeout <seconds>', 'time allowed for one case', positive, 60);

comparingCommand('run', 'run every case on the GPU and on the simulator, and compare')
  .addOption(
    new Option('--backend <name>', 'sim rehearses with no GPU')
      .choices(['cuda', 'sim'])
      .default('cuda'),
  )
  .option('--record <folder>', "write the GPU's outputs there as fixtures")
  .option('--no-nvrtc', "leave out this machine's own builds of the whole kernels")
  .action(run);

comparingCommand('replay', 'compare the simulator with recorded outputs')
  .option('--fixtures <folder>', 'where they are', join(home, 'fixtures'))
  .option('--case <pattern>', 'only the cases that match', pattern, /./)
  .action(replay);

command('assemble', 'check the cases with the ptxas on PATH').action(assembleFamilies);

program
  .command('planted')
  .description('run the kernels with planted bugs on the GPU, for compute-sanitizer to watch')
  .option('--without-bugs', 'run their correct forms')
  .action(async ({ withoutBugs }: { withoutBugs?: boolean }) => {
    using context = openBackend('cuda').device(0).primaryContext();
    for (const name of plantedKernels) await runPlanted(context, name, !withoutBugs);
  });

program.parseAsync().catch((error: Error) => fail(error.message));
