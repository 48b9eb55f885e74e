import { u32 } from '../..';
import { appended, codeOf, one, useRig } from '../../testing/rig';

const rig = useRig();

it('records without running, and runs at each replay', async () => {
  const { ctx, append } = rig;
  const [value, copy] = [ctx.zeros(u32, 1), ctx.zeros(u32, 1)];
  using graph = ctx.stream.capture(() => {
    append.launch(one, value, 1);
    append.launch(one, value, 2);
    copy.copyFrom(value);
  });
  expect((await value.download())[0]).toBe(0);
  using other = ctx.createStream();
  graph.replay({ stream: other });
  graph.replay({ stream: other });
  expect((await copy.download())[0]).toBe(appended([1, 2, 1, 2]));
});

it('forks and joins through streams and events', async () => {
  const { ctx, append } = rig;
  const [value, side, event] = [ctx.zeros(u32, 1), ctx.createStream(), ctx.createEvent()];
  using graph = ctx.stream.capture(() => {
    append.launch(one, value, 1);
    side.wait(ctx.stream);
    append.launch({ ...one, stream: side }, value, 2);
    event.record({ stream: side });
    ctx.stream.wait(event);
    append.launch(one, value, 3);
  });
  graph.replay();
  expect((await value.download())[0]).toBe(appended([1, 2, 3]));
});

it('keeps alive what it uses until it is disposed', async () => {
  const { ctx, append, module } = rig;
  const [value, result] = [ctx.zeros(u32, 1), ctx.zeros(u32, 1)];
  const graph = ctx.stream.capture(() => {
    append.launch(one, value, 5);
    result.copyFrom(value);
  });
  const freed = value[Symbol.asyncDispose]();
  module.dispose();
  await ctx.synchronize();
  expect(value.inUse).toBe(true);
  graph.replay();
  graph.dispose();
  await freed;
  expect((await result.download())[0]).toBe(5);
});

it('updates in place or anew, leaving queued replays as they were', async () => {
  const { ctx, append } = rig;
  const value = ctx.zeros(u32, 2e6);
  const work =
    (...digits) =>
    () =>
      digits.forEach((digit) => append.launch(one, value, digit));
  using graph = ctx.stream.capture(work(1));
  graph.replay();
  expect(graph.update(work(2))).toBe(true);
  const staged = value.slice(1).upload(new Uint32Array(2e6 - 1));
  graph.replay();
  expect(graph.update(work(3))).toBe(false);
  graph.replay();
  await staged;
  await ctx.synchronize();
  expect(graph.update(work(4, 5))).toBe(false);
  expect(codeOf(() => graph.update(work(-1)))).toBe('INVALID_ARGUMENT');
  graph.replay();
  expect((await value.download())[0]).toBe(appended([1, 2, 3, 4, 5]));
});

it('refuses what cannot be captured, and leaves the stream usable', async () => {
  const { ctx, append } = rig;
  const [value, other] = [ctx.zeros(u32, 1), ctx.createStream()];
  append.launch({ ...one, stream: other }, value, 1);
  const misuses = [
    () => ctx.createStream(),
    () => value.downloadSync(),
    () => ctx.stream.done,
    () => ctx.synchronizeSync(),
    () => append.launch({ ...one, stream: other }, value, 9),
    () => other.capture(() => undefined),
    async () => undefined,
  ];
  const codes = misuses.map((misuse) => codeOf(() => ctx.stream.capture(misuse)));
  expect(codes).toEqual(misuses.map(() => 'INVALID_STATE'));
  ctx.stream.wait(other);
  append.launch(one, value, 2);
  expect([(await value.download())[0], value.inUse]).toEqual([33, false]);
});

it('defers a disposal made during the capture', async () => {
  const { ctx } = rig;
  const [doomed, value] = [ctx.alloc(u32, 1), ctx.zeros(u32, 1)];
  await ctx.synchronize();
  using graph = ctx.stream.capture(() => {
    doomed.dispose();
    value.fill(3);
  });
  graph.replay();
  expect((await value.download())[0]).toBe(3);
});
