import { execFile } from 'node:child_process';
import { resolve } from 'node:path';
import { promisify } from 'node:util';
import { scripted, serve } from './scripted';

const python =
  process.env.WARPLINE_PYTHON ?? resolve(__dirname, '../../../../.toolchain/python/bin/python');

const PROGRAM = `
import json, sys, openai, pydantic
client = openai.OpenAI(base_url=sys.argv[1], api_key="key", http_client=openai.DefaultHttpxClient(trust_env=False))
ask = dict(model="m", messages=[{"role": "user", "content": "Hi"}])
class Inner(pydantic.BaseModel):
    sure: bool
class Outer(pydantic.BaseModel):
    inner: Inner
tools = [{"type": "function", "function": {"name": "f"}}]
streamed = "".join(chunk.choices[0].delta.content or "" for chunk in client.chat.completions.create(**ask, stream=True))
[call] = client.chat.completions.create(**ask, tools=tools, tool_choice="required").choices[0].message.tool_calls
parsed = client.chat.completions.parse(**ask, response_format=Outer).choices[0].message.parsed
try:
    client.completions.create(model="m", prompt="Hi", echo=True)
except openai.BadRequestError as error:
    print(json.dumps([streamed, call.function.name, parsed.inner.sure, error.param, [model.id for model in client.models.list()]]))
`;

it("OpenAI's Python client streams, gets a call and an object, and reads a refusal", async () => {
  const { url } = await serve({ m: await scripted('Hé 😀') });
  const { stdout } = await promisify(execFile)(python, ['-c', PROGRAM, `${url}/v1`]);
  expect(JSON.parse(stdout)).toEqual(['Hé 😀', 'f', expect.any(Boolean), 'echo', ['m']]);
});
