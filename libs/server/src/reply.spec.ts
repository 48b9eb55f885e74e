import fc from 'fast-check';
import { Reply } from './reply';
import { BARE, formatOf } from './tool-calls';

const TAGGED = formatOf('<tool_call>{"arguments"');
const call = (text) =>
  `<tool_call>{"name": "f", "arguments": {"a": ${JSON.stringify(text)}}}</tool_call>`;

it.each([
  [TAGGED, ' <think> a <b </think>\n c <tool d ', { reasoning: 'a <b', content: 'c <tool d ' }],
  [TAGGED, '<think>cut short </thi', { reasoning: 'cut short </thi' }],
  [TAGGED, 'a <think>b</think>', { content: 'a <think>b</think>' }],
  [
    TAGGED,
    `a\n${call('"</tool_call>')}`,
    { content: 'a', calls: [{ name: 'f', arguments: '{"a":"\\"</tool_call>"}' }] },
  ],
  [TAGGED, call('x').replace('"f"', '"g"'), { content: call('x').replace('"f"', '"g"') }],
  [TAGGED, '<tool_call>{"name": "f", "argu', { content: '<tool_call>{"name": "f", "argu' }],
  [BARE, '\n{"name": "f"}', { calls: [{ name: 'f', arguments: '{}' }] }],
  [
    BARE,
    '{"name": "f", "arguments": {"id": 1234567890123456789, "1": "2"}}',
    { calls: [{ name: 'f', arguments: '{"1":"2","id":1234567890123456789}' }] },
  ],
  [BARE, '{"name": "f", "arguments": [1]}', { content: '{"name": "f", "arguments": [1]}' }],
  [BARE, 'Say {"name": "f"}', { content: 'Say {"name": "f"}' }],
  [BARE, '{"answer": 4}', { content: '{"answer": 4}' }],
])('a reply is sorted alike however it is cut: %#', (format, text, expected) => {
  const property = fc.property(fc.integer({ min: 1, max: 99 }), (step) => {
    const reply = new Reply({ reasoning: 'may', tools: { format, names: ['f'] } });
    const all = { reasoning: '', content: '', calls: [] as object[] };
    for (let at = 0; at < text.length; at += step) {
      const { reasoning, content, calls } = reply.push(
        text.slice(at, at + step),
        at + step >= text.length,
      );
      all.reasoning += reasoning;
      all.content += content;
      all.calls.push(...calls);
    }
    expect(all).toEqual({ reasoning: '', content: '', calls: [], ...expected });
  });
  fc.assert(property, { seed: 1, examples: [[1]] });
});
