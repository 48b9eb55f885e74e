import type { Driver } from '../../driver/seam';
import { resultName } from '../../driver/result-names';
import { addressOf, viewAt } from '../../native/host-memory';
import { simulatedDriver, type SimulatorOptions } from '..';

/** Arguments as `kernelParams` wants them. Bigints are 64 bits wide, and numbers 32. */
export function kernelParams(args: (number | bigint)[]) {
  const block = new BigUint64Array(new ArrayBuffer(args.length * 16 + 8));
  args.forEach((value, index) => {
    block[index] = BigInt(addressOf(block) + (args.length + index) * 8);
    block[args.length + index] = BigInt(value);
  });
  return block;
}

/** The raw driver with a primary context current, and shorthand for the calls that must succeed. */
export class Abi<D extends Driver = Driver> {
  readonly context: number;
  readonly stream: number;

  constructor(readonly driver: D) {
    this.ok('cuInit', 0);
    this.context = this.get('cuDevicePrimaryCtxRetain', 0);
    this.ok('cuCtxSetCurrent', this.context);
    this.stream = this.newStream();
  }

  result(name: keyof Driver, ...args: unknown[]): number {
    return (this.driver[name] as (...args: unknown[]) => number)(...args);
  }

  ok(name: keyof Driver, ...args: unknown[]): void {
    const result = this.result(name, ...args);
    if (result === 0) return;
    throw new Error(`${name}: ${resultName(result)}: ${this.driver.lastFailure()?.message}`);
  }

  /** The first argument's output. */
  get(name: keyof Driver, ...args: unknown[]): number {
    const out = new BigUint64Array(1);
    this.ok(name, out, ...args);
    return Number(out[0]);
  }

  newStream(flags = 1) {
    return this.get('cuStreamCreate', flags);
  }

  alloc(bytes: number) {
    return BigInt(this.get('cuMemAlloc', bytes));
  }

  /** Zeroed pinned words, which the host can watch without a driver call. */
  pinned(words: number, flags = 0) {
    const address = this.get('cuMemHostAlloc', words * 4, flags);
    return { address: BigInt(address), words: new Uint32Array(viewAt(address, words * 4)).fill(0) };
  }

  upload(values: ArrayBufferView) {
    const address = this.alloc(values.byteLength);
    this.ok('cuMemcpyHtoD', address, values, values.byteLength);
    return address;
  }

  /** Waits for the current context, then reads words. */
  read(address: bigint, words = 1) {
    const values = new Uint32Array(words);
    this.ok('cuCtxSynchronize');
    this.ok('cuMemcpyDtoH', values, address, values.byteLength);
    return [...values];
  }

  load(image: string | Uint8Array) {
    const bytes = typeof image === 'string' ? Buffer.from(`${image}\0`) : image;
    return this.get('cuModuleLoadData', bytes);
  }

  kernel(image: string | Uint8Array, name: string) {
    return this.get('cuModuleGetFunction', this.load(image), name);
  }

  launch(
    kernel: number,
    args: (number | bigint)[] = [],
    { grid = 1, block = 1, shared = 0, stream = this.stream } = {},
  ) {
    const params = kernelParams(args);
    return this.driver.cuLaunchKernel(
      kernel,
      grid,
      1,
      1,
      block,
      1,
      1,
      shared,
      stream,
      params,
      null,
    );
  }

  record(stream = this.stream, flags = 0) {
    const event = this.get('cuEventCreate', flags);
    this.ok('cuEventRecord', event, stream);
    return event;
  }

  /** Captures what `queue` puts on the stream, in thread-local mode, and returns the graph. */
  capture(queue: () => void) {
    const graph = new BigUint64Array(1);
    this.ok('cuStreamBeginCapture', this.stream, 1);
    queue();
    this.ok('cuStreamEndCapture', this.stream, graph);
    return Number(graph[0]);
  }

  /** Splits device 0's SMs into `count` groups of at least `sms`. */
  split(sms: number, count = 1) {
    const [all, groups] = [Buffer.alloc(144), Buffer.alloc(144 * count)];
    this.ok('cuDeviceGetDevResource', 0, all, 1);
    this.ok('cuDevSmResourceSplitByCount', groups, Uint32Array.of(count), all, null, 0, sms);
    return Array.from({ length: count }, (_, at) => groups.subarray(at * 144, (at + 1) * 144));
  }

  green(groups: Buffer[]) {
    const descriptor = this.get('cuDevResourceGenerateDesc', Buffer.concat(groups), groups.length);
    const handle = this.get('cuGreenCtxCreate', descriptor, 0, 1);
    return { handle, stream: this.get('cuGreenCtxStreamCreate', handle, 1, 0) };
  }
}

export function simulate(options?: SimulatorOptions) {
  return new Abi(simulatedDriver(options));
}

/** Queues a kernel that holds a stream until the returned latch is released. */
export function hold(abi: ReturnType<typeof simulate>, stream = abi.stream) {
  const latch = abi.driver.latch();
  const held = {
    *run() {
      yield latch;
    },
  };
  const kernel = abi.kernel(abi.driver.scriptModule({ kernels: { held } }), 'held');
  if (abi.launch(kernel, [], { stream }) !== 0) throw new Error('The launch failed');
  return latch;
}
