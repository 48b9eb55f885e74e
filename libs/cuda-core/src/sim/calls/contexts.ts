import { CUlimit } from '../../driver/generated/enums';
import { roundUp } from '../../base/round-up';
import { Context } from '../context';
import type { Device } from '../device';
import type { Machine } from '../machine';
import { isNull, write32, write64, writeCreated } from '../pointers';
import { checkFlags, refuse } from '../refusal';
import type { Calls } from './calls';
import { GREATEST_PRIORITY } from './streams';

const MAX_STACK_BYTES = 512 * 1024;
const CONTEXT_FLAGS = 0xff;

/** Waits for a context's work, and then destroys it and all that it holds. */
function destroy(machine: Machine, home: Context): void {
  for (const capture of machine.captures) {
    if (capture.origin.context.home === home) machine.endCapture(capture);
  }
  machine.forbidDuringCapture();
  machine.blockOn((context) => context.home === home || context.home.peers.has(home));
  const inside = ({ context }: { context: Context }) => context.home === home;
  machine.streams.deleteWhere(inside);
  machine.events.deleteWhere(inside);
  machine.modules.deleteWhere(inside);
  machine.greenContexts.deleteWhere(inside);
  machine.functions.deleteWhere(({ module }) => inside(module));
  machine.contexts.deleteWhere((context) => context.home === home);
  machine.memory.freeAllOf(home);
  for (const { modules } of machine.libraries.all()) modules.delete(home);
  for (const { peers } of machine.contexts.all()) peers.delete(home);
  home.peers.clear();
  home.limits.clear();
  home.fixedLimits.clear();
  home.heapBytes = 0;
}

export function retainPrimary(machine: Machine, device: Device): number {
  device.checkHealthy();
  device.primaryRetains++;
  return machine.contexts.add(device.primary);
}

export function releasePrimary(machine: Machine, device: Device): void {
  if (device.primaryRetains === 0) refuse('INVALID_CONTEXT', 'The primary context is not retained');
  if (device.primaryRetains === 1) destroy(machine, device.primary);
  device.primaryRetains--;
}

function synchronize(machine: Machine, context: Context): void {
  const covers = (other: Context) => other === context || other.home === context;
  const upset = [...machine.captures].filter(({ origin }) => covers(origin.context));
  const why = 'A context was synchronised while one of its streams was being captured';
  if (upset.length > 0) machine.spoil(upset, 'STREAM_CAPTURE_UNSUPPORTED', why);
  machine.blockOn(covers);
  machine.synchronized(context);
}

export function contextCalls(machine: Machine): Calls {
  const { stack, contexts } = machine;
  const named = (handle: number) =>
    isNull(handle) ? machine.current() : machine.usable(contexts.get(handle));

  return {
    cuDevicePrimaryCtxRetain: (context, ordinal) =>
      writeCreated(context, () => retainPrimary(machine, machine.device(ordinal))),
    cuDevicePrimaryCtxRelease: (ordinal) => releasePrimary(machine, machine.device(ordinal)),
    cuDevicePrimaryCtxGetState(ordinal, flags, active) {
      write32(active, Number(machine.device(ordinal).primaryRetains > 0));
      write32(flags, 0);
    },
    cuCtxCreate: (created, flags, ordinal) =>
      writeCreated(created, () => {
        checkFlags(flags, CONTEXT_FLAGS);
        const context = new Context(machine.device(ordinal), 'own');
        context.device.checkHealthy();
        stack.push(context);
        return contexts.add(context);
      }),
    cuCtxDestroy(handle) {
      if (isNull(handle)) refuse('INVALID_VALUE', 'The context is null');
      const context = contexts.get(handle);
      if (context.kind !== 'own') {
        refuse('INVALID_CONTEXT', `cuCtxDestroy cannot destroy a ${context.kind} context`);
      }
      destroy(machine, context);
      if (stack.at(-1) === context) stack.pop();
    },

    cuCtxPushCurrent(handle) {
      if (isNull(handle)) refuse('INVALID_VALUE', 'The context is null');
      stack.push(contexts.get(handle));
    },
    cuCtxPopCurrent(popped) {
      const context = stack.pop() ?? refuse('INVALID_CONTEXT', 'No context is current');
      if (!isNull(popped)) write64(popped, context.handle);
    },
    cuCtxSetCurrent(handle) {
      const replacement = isNull(handle) ? [] : [contexts.get(handle)];
      stack.splice(-1, 1, ...replacement);
    },
    cuCtxGetCurrent: (context) => write64(context, stack.at(-1)?.handle ?? 0),
    cuCtxGetDevice: (ordinal) => write32(ordinal, machine.current().device.ordinal),
    cuCtxGetDevice_v2: (ordinal, handle) => write32(ordinal, named(handle).device.ordinal),
    cuCtxGetId: (handle, id) => write64(id, named(handle).handle),
    cuCtxSynchronize: () => synchronize(machine, machine.current()),
    cuCtxSynchronize_v2: (handle) => synchronize(machine, named(handle)),

    cuCtxGetLimit: (value, limit) => write64(value, machine.current().limit(limit)),
    cuCtxSetLimit(limit, size) {
      const context = machine.current();
      context.limit(limit);
      const value = Number(size);
      const isStack = limit === CUlimit.CU_LIMIT_STACK_SIZE;
      if (isStack && value > MAX_STACK_BYTES) {
        refuse('INVALID_VALUE', `A stack of ${value} bytes is over ${MAX_STACK_BYTES}`);
      }
      if (value > context.device.freeBytes && limit === CUlimit.CU_LIMIT_MALLOC_HEAP_SIZE) {
        refuse('OUT_OF_MEMORY', `There is no room for a heap of ${value} bytes`);
      }
      machine.forbidDuringCapture();
      machine.blockOnHome(context);
      if (context.home.fixedLimits.has(limit)) {
        refuse('INVALID_VALUE', 'A kernel has already used the memory that this limit sizes');
      }
      context.home.limits.set(limit, isStack ? roundUp(value, 16) : value);
    },
    cuCtxGetStreamPriorityRange(least, greatest) {
      machine.current();
      if (!isNull(least)) write32(least, 0);
      if (!isNull(greatest)) write32(greatest, GREATEST_PRIORITY);
    },

    cuCtxEnablePeerAccess(handle, flags) {
      const [{ home, device }, peer] = [machine.current(), contexts.get(handle).home];
      checkFlags(flags, 0);
      if (!device.isPeerOf(peer.device)) {
        const message = `Device ${device.ordinal} is not a peer of device ${peer.device.ordinal}`;
        refuse('PEER_ACCESS_UNSUPPORTED', message);
      }
      if (home.peers.has(peer)) refuse('PEER_ACCESS_ALREADY_ENABLED', 'Peer access is on already');
      home.peers.add(peer);
    },
    cuCtxDisablePeerAccess(handle) {
      if (!machine.current().home.peers.delete(contexts.get(handle).home)) {
        refuse('PEER_ACCESS_NOT_ENABLED', 'Peer access is not on');
      }
    },
  };
}
