import { loadLlm } from '../..';
import { logSoftmax, openContext, own } from '../engine-rig';
import { pathOf, record } from './recording';

const [trained] = record('trained').trained;

it("SmolLM2 gives transformers' greedy answer", async () => {
  const llm = own(await loadLlm(trained.folder, { on: openContext() }));
  const { text, tokens } = await llm
    .chat(trained.messages, { temperature: 0, maxTokens: 12 })
    .result();
  process.stderr.write(`${text}\n`);
  expect({ text, tokens }).toEqual({ text: trained.answer, tokens: trained.tokens });
}, 3_600_000);

it("SmolLM2 in Q4_K_M has llama.cpp's perplexity, within 1%", async () => {
  const llm = own(await loadLlm(pathOf(trained.quantised), { on: openContext() }));
  // llama.cpp scores what follows each position in the second half of the context.
  const tokens = llm.tokenize(trained.text).slice(0, trained.context);
  const from = trained.context / 2;
  const logits = await llm.logits(tokens.slice(0, -1), { from });
  const logprobs = tokens.slice(from + 1).map((token, row) => {
    return logSoftmax(logits.subarray(row * llm.vocabulary, (row + 1) * llm.vocabulary))[token];
  });
  const perplexity = Math.exp(-logprobs.reduce((a, b) => a + b) / logprobs.length);
  process.stderr.write(
    `Perplexity ${perplexity.toFixed(3)}, and llama.cpp's ${trained.perplexity}\n`,
  );
  expect(Math.abs(perplexity / trained.perplexity - 1)).toBeLessThan(0.01);
}, 3_600_000);
