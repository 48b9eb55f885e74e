import { Grammar } from './grammar';

jest.mock('node:worker_threads', () => {
  const actual = jest.requireActual('node:worker_threads');
  class Worker extends actual.Worker {
    constructor(path, options) {
      super(`${path}.missing.js`, options);
    }
  }
  return { ...actual, Worker };
});

it("does not blame the schema when its thread's file is missing, as from a bundle", async () => {
  const model: any = { vocabulary: 1, tokenizer: { bytesOf: () => Buffer.of(), endTokens: [] } };
  await expect(Grammar.compile(model, '{}', new AbortController().signal)).rejects.toMatchObject({
    code: 'MODULE_NOT_FOUND',
  });
});
