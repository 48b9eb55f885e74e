import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { backend, describeWithModels, greedy, STORIES } from './testing/rig';

function run(flags: string, path = STORIES) {
  const { prompt, newTokens } = greedy();
  const usual = ['--prompt', prompt, '--tokens', String(newTokens), '--backend', backend];
  const args = [join(__dirname, '../dist/main.js'), path, ...usual, ...flags.split(' ')];
  return spawnSync(process.execPath, args, { encoding: 'utf8', timeout: 60_000 });
}

/** Checks that a run prints llama.cpp's text, and gives its report. */
function reportOf(flags: string): string {
  const { status, stdout, stderr } = run(flags);
  expect({ status, stdout, stderr }).toEqual({
    status: 0,
    stdout: `${greedy().text}\n`,
    stderr: expect.stringMatching(/Tokens: 48, .* tokens\/s/),
  });
  return stderr;
}

describeWithModels("the program prints llama.cpp's text", () => {
  it('on one device, from a graph', () => {
    const report = reportOf('--devices 0');
    expect(report).toContain(`(backend ${backend}): token_embd to output, a replayed graph`);
    expect(report).toContain('0 evictions, 0 prefetches');
  });

  it('on two simulated devices', () => {
    expect(reportOf('--backend sim --sim-devices 2 --devices 0,1')).toMatch(
      /Device 0, .*token_embd to blk.\d.*\nDevice 1, .*blk.\d to output/,
    );
  });

  it('with a 700 kB budget, evicting and prefetching', () => {
    const report = reportOf('--devices 0 --budget 700kB');
    const [evictions, prefetches] = /(\d+) evictions, (\d+) prefetches/
      .exec(report)
      .slice(1)
      .map(Number);
    // Every token turns over more than a layer's nine tensors, and prefetch loads most of them.
    expect(evictions).toBeGreaterThan(48 * 9);
    expect(prefetches).toBeGreaterThan(evictions * 0.75);
  });

  it('in two contexts, each with room for only one layer', () => {
    expect(reportOf('--devices 0,0 --budget 200kB').match(/steps streamed/g)).toHaveLength(2);
  });
});

describeWithModels('the program refuses in one line', () => {
  it.each([
    ['--devices 0', 'missing.gguf', 1, 'missing.gguf'],
    ['--devices 0 --budget 100kB', STORIES, 1, 'its budget is'],
    ['--devices 0 --tokens 5000', STORIES, 1, 'limit is 2048'],
    ['--tokens many', STORIES, 2, 'whole number'],
    ['--budget 7bananas', STORIES, 2, 'a size'],
    ['--backend cuda --sim-devices 2', STORIES, 2, 'needs --backend sim'],
    ['--devices 99', STORIES, 3, 'no device 99'],
  ])('%s (%#)', (flags, path, status, text) => {
    const result = run(flags, path);
    expect(result).toMatchObject({ status, stdout: '' });
    expect(result.stderr.trimEnd().split('\n')).toEqual([expect.stringContaining(text)]);
  });
});
