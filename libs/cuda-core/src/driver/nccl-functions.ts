import type { Handle, Integer64, Pointer, Status } from './abi';

/** What NCCL's functions return. */
export const ncclResult_t = {
  ncclSuccess: 0,
  ncclUnhandledCudaError: 1,
  ncclSystemError: 2,
  ncclInternalError: 3,
  ncclInvalidArgument: 4,
  ncclInvalidUsage: 5,
  ncclRemoteError: 6,
  ncclInProgress: 7,
} as const;

/** NCCL's element types. It has no 16-bit integers. */
export const ncclDataType_t = {
  ncclInt8: 0,
  ncclUint8: 1,
  ncclInt32: 2,
  ncclUint32: 3,
  ncclInt64: 4,
  ncclUint64: 5,
  ncclFloat16: 6,
  ncclFloat32: 7,
  ncclFloat64: 8,
  ncclBfloat16: 9,
} as const;

/** NCCL's reductions. */
export const ncclRedOp_t = { ncclSum: 0, ncclProd: 1, ncclMax: 2, ncclMin: 3, ncclAvg: 4 } as const;

/** The size of an `ncclUniqueId`. */
export const NCCL_UNIQUE_ID_BYTES = 128;

/** The first arguments of a collective: its two buffers, a count of elements, and their type. */
export type NcclBuffers = [send: Integer64, receive: Integer64, count: Integer64, type: number];

/** The last arguments of a collective, a send or a receive. */
export type NcclQueue = [comm: Handle, stream: Handle];

/** NCCL's functions at the C ABI. More may be added. */
export interface NcclFunctions {
  /** `ncclGetUniqueId`. */
  ncclGetUniqueId(id: Pointer): Status;
  /** `ncclCommInitRankConfig`. The id is passed by value. */
  ncclCommInitRankConfig(
    comm: Pointer,
    size: number,
    id: Uint8Array,
    rank: number,
    config: Pointer,
  ): Status;
  /** `ncclCommSplit`. */
  ncclCommSplit(comm: Handle, colour: number, key: number, child: Pointer, config: Pointer): Status;
  /** `ncclCommGetAsyncError`. */
  ncclCommGetAsyncError(comm: Handle, result: Pointer): Status;
  /** `ncclGroupStart`. */
  ncclGroupStart(): Status;
  /** `ncclGroupEnd`. */
  ncclGroupEnd(): Status;
  /** `ncclAllReduce`. */
  ncclAllReduce(...args: [...NcclBuffers, op: number, ...NcclQueue]): Status;
  /** `ncclReduce`. */
  ncclReduce(...args: [...NcclBuffers, op: number, root: number, ...NcclQueue]): Status;
  /** `ncclBroadcast`. */
  ncclBroadcast(...args: [...NcclBuffers, root: number, ...NcclQueue]): Status;
  /** `ncclAllGather`. */
  ncclAllGather(...args: [...NcclBuffers, ...NcclQueue]): Status;
  /** `ncclReduceScatter`. */
  ncclReduceScatter(...args: [...NcclBuffers, op: number, ...NcclQueue]): Status;
  /** `ncclSend`. */
  ncclSend(
    buffer: Integer64,
    count: Integer64,
    type: number,
    peer: number,
    ...queue: NcclQueue
  ): Status;
  /** `ncclRecv`. */
  ncclRecv(
    buffer: Integer64,
    count: Integer64,
    type: number,
    peer: number,
    ...queue: NcclQueue
  ): Status;
}

/** NCCL, loaded: its functions, and the calls that do not simply return a status. */
export interface Nccl extends NcclFunctions {
  /** The file that was loaded, or a description of the simulator. */
  readonly path: string;
  /** Its version, such as `2.28.9`. */
  readonly version: string;
  /** `ncclGetLastError`: the last warning that NCCL gave. */
  lastError(): string;
  /**
   * Starts `ncclCommDestroy` or `ncclCommAbort` on a thread of its own, since both block, and may do so
   * for ever. The result tells whether it has ended, and must not be called again once it has.
   */
  close(comm: Handle, how: 'destroy' | 'abort'): () => boolean;
}
