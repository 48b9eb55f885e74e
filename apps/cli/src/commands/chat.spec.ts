import { once } from 'node:events';
import { join } from 'node:path';
import {
  bin,
  describeOnTerminal,
  describeWithModels,
  models,
  onBackend,
  refusal,
  report,
  start,
  startOnTerminal,
  write,
} from '../testing/cli';

const bare = ['chat', join(models, 'stories260K.gguf'), '--temperature', '0', ...onBackend];
const chat = [...bare, '--chat-template', 'story.jinja', '--tokens', '2'];

describeWithModels('warpline chat', () => {
  // The model tells stories, so a conversation is one story, told in turns.
  beforeAll(() => write('story.jinja', "{{ messages | map(attribute='content') | join(' ') }}"));

  it('answers one prompt, after the system message', async () => {
    const { text, finish } = await report([
      ...chat,
      '--system',
      'Once upon',
      '--prompt',
      'a time,',
    ]);
    expect([text, finish]).toEqual(['there was', 'length']);
  });

  it('answers each line of its input, remembering until /clear', async () => {
    const { child, ended } = start(process.execPath, [bin, ...chat]);
    child.stdin.end('Once upon a time,\r\na little\n\n/clear\nOnce upon a time,');
    expect(await ended).toEqual({
      status: 0,
      stdout: 'there was\ngir\nthere was\n',
      stderr: expect.stringMatching(/^(The answer was cut short.*\n){3}$/),
    });
  });

  it('refuses a model without a template before it reads any input', async () => {
    expect(await refusal(1, bare)).toContain('no chat template');
  });

  describeOnTerminal('on a terminal', () => {
    it('shows progress, and takes Ctrl-C to end first an answer and then itself', async () => {
      const { child, ended } = startOnTerminal([...chat, '--tokens', '2000', '--temperature', '0']);
      let unread = '';
      child.stdout.on('data', (text) => (unread += text));
      const typeAfter = async (awaited, keys) => {
        while (!unread.includes(awaited)) await once(child.stdout, 'data');
        unread = '';
        child.stdin.write(keys);
      };
      await typeAfter('> ', 'Once upon a time,\r');
      await typeAfter('there', '\x03');
      await typeAfter('> ', '\x03');
      const { status, stdout } = await ended;
      expect({ status, stdout }).toEqual({
        status: 130,
        stdout: expect.stringMatching(/Loading.*Interrupted/s),
      });
    });
  });
});
