import type { Handle, Integer64, Pointer } from '../../driver/abi';
import {
  CUgraphExecUpdateResult,
  CUstreamCaptureMode,
  CUstreamCaptureStatus,
} from '../../driver/generated/enums';
import { CUgraphExecUpdateResultInfo } from '../../driver/generated/structs';
import { newHandle } from '../handles';
import type { Machine } from '../machine';
import {
  checkPointer,
  isNull,
  read64s,
  readBytes,
  write32,
  write64,
  writeBytes,
  writeCreated,
} from '../pointers';
import { Capture, type GraphNode, runGraph } from '../queue/graph';
import type { Watch, Work } from '../queue/work';
import { checkFlags, notSimulated, refuse } from '../refusal';
import type { Calls } from './calls';

const INSTANTIATE_FLAGS = 0xf;

function checkMode(mode: number): number {
  const known = Object.values<number>(CUstreamCaptureMode).includes(mode);
  return known ? mode : refuse('INVALID_VALUE', `There is no capture mode ${mode}`);
}

/** Why one set of nodes cannot replace another, and the node at fault. */
function updateObstacle(old: readonly GraphNode[], updated: readonly GraphNode[]) {
  const edges = ({ after }: GraphNode) => after.map(({ index }) => index).join();
  const topology = 'CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED' as const;
  if (old.length !== updated.length) return { reason: topology, node: undefined };
  const moved = updated.find((node) => edges(node) !== edges(old[node.index]));
  if (moved) return { reason: topology, node: moved };
  const node = updated.find(({ work, index }) => work.kind !== old[index].work.kind);
  return node && { reason: 'CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED' as const, node };
}

export function graphCalls(machine: Machine): Calls {
  const { graphs, graphExecs, captures } = machine;

  const instantiate = (exec: Pointer, graph: Handle, flags: Integer64) =>
    writeCreated(exec, () => {
      const { context, nodes } = graphs.get(graph);
      machine.usable(context);
      checkFlags(Number(flags), INSTANTIATE_FLAGS);
      return graphExecs.add({ handle: newHandle(), context, nodes });
    });

  return {
    cuStreamBeginCapture(handle, mode) {
      const stream = machine.stream(handle);
      if (stream === stream.context.nullStream) {
        refuse('STREAM_CAPTURE_UNSUPPORTED', 'The null stream cannot be captured');
      }
      if (stream.capturing) refuse('ILLEGAL_STATE', 'The stream is already being captured');
      const relaxed = checkMode(mode) === CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED;
      captures.add(new Capture(stream, relaxed));
    },
    cuStreamEndCapture(handle, graph) {
      const stream = machine.stream(handle);
      const capture =
        stream.capturing?.capture ?? refuse('ILLEGAL_STATE', 'The stream is not being captured');
      write64(graph, 0);
      if (capture.origin !== stream) {
        machine.spoil([capture], 'STREAM_CAPTURE_UNMATCHED', 'Another stream began the capture');
      }
      const joined = machine.endCapture(capture);
      const { nodes } = machine.intact(capture);
      if (!joined) refuse('STREAM_CAPTURE_UNJOINED', 'A forked stream did not rejoin the capture');
      write64(graph, graphs.add({ handle: newHandle(), context: stream.context, nodes }));
    },
    cuStreamIsCapturing(handle, status) {
      const capture = machine.stream(handle).capturing?.capture;
      const state = capture?.invalidatedBy ? 'INVALIDATED' : capture ? 'ACTIVE' : 'NONE';
      write32(status, CUstreamCaptureStatus[`CU_STREAM_CAPTURE_STATUS_${state}`]);
    },
    cuThreadExchangeStreamCaptureMode(mode) {
      const next = checkMode(readBytes(mode, 4).readInt32LE());
      write32(mode, machine.captureMode);
      machine.captureMode = next;
    },

    cuGraphGetNodes(graph, handles, count) {
      const { nodes } = graphs.get(graph);
      if (isNull(handles)) return write64(count, nodes.length);
      const [capacity] = read64s(count, 1);
      const list = BigUint64Array.from({ length: capacity }, (_, at) =>
        BigInt(nodes[at]?.handle ?? 0),
      );
      writeBytes(handles, new Uint8Array(list.buffer));
      write64(count, Math.min(capacity, nodes.length));
    },
    cuGraphDestroy: (graph) => graphs.delete(graphs.get(graph)),
    cuGraphInstantiate: instantiate,
    cuGraphInstantiateWithFlags: instantiate,
    cuGraphExecDestroy: (exec) => graphExecs.delete(graphExecs.get(exec)),
    cuGraphUpload(exec, stream) {
      graphExecs.get(exec);
      machine.stream(stream);
    },
    cuGraphLaunch(handle, streamHandle) {
      const [exec, stream] = [graphExecs.get(handle), machine.stream(streamHandle)];
      const { defects } = machine.usable(exec.context).device;
      if (stream.capturing) notSimulated('launching a graph during a capture');
      const nodes = defects.has('graph-edges-ignored')
        ? exec.nodes.map((node) => ({ ...node, after: [] }))
        : exec.nodes;
      const work: Work = {
        kind: 'graph',
        name: 'a graph',
        onQueued: () => nodes.forEach((node) => node.work.onQueued?.(stream.handle, true)),
        start: (watch) => runGraph(nodes, watch as Watch),
      };
      machine.enqueue(stream, work, exec.lastLaunch ? [exec.lastLaunch] : []);
      exec.lastLaunch = stream.end;
    },
    cuGraphExecUpdate(handle, graph, resultInfo) {
      const [exec, { nodes }] = [graphExecs.get(handle), graphs.get(graph)];
      const { defects } = machine.usable(exec.context).device;
      const { size, fields } = CUgraphExecUpdateResultInfo;
      checkPointer(resultInfo, size);
      const obstacle = updateObstacle(exec.nodes, nodes);
      const info = Buffer.alloc(size);
      const reason = obstacle?.reason ?? 'CU_GRAPH_EXEC_UPDATE_SUCCESS';
      info.writeUInt32LE(CUgraphExecUpdateResult[reason], fields.result.offset);
      info.writeBigUInt64LE(BigInt(obstacle?.node?.handle ?? 0), fields.errorNode.offset);
      writeBytes(resultInfo, info);
      if (obstacle) refuse('GRAPH_EXEC_UPDATE_FAILURE', `The graphs differ: ${reason}`);
      if (!defects.has('graph-update-ignored')) exec.nodes = nodes;
    },
  };
}
