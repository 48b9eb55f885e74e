import type { FailureReport } from '../base/errors';
import type { Handle } from './abi';
import type { BlasFunctions } from './blas-functions';
import type { DriverFunctionName, DriverFunctions } from './generated/functions';
import type { Nccl } from './nccl-functions';

/** Where work runs: on NVIDIA hardware, or on the simulator. More may be added. */
export type Backend = 'cuda' | 'sim';

/** A form of device code. More may be added. */
export type ImageKind = 'ptx' | 'cubin' | 'fatbin';

/** @internal What has become of a block of device memory. */
export type MemoryNote = 'idle' | 'reused' | 'lent' | 'borrowed' | 'returned';

/**
 * The one seam between Warpline and a GPU: the driver's functions at the C ABI. Nothing is checked
 * at this level. Members may be added, so wrap a driver rather than implementing one.
 */
export interface Driver extends DriverFunctions {
  /** Which backend this is. */
  readonly backend: Backend;
  /** The library file that was loaded, or a description of the simulator. */
  readonly location: string;
  /** The forms of device code that it runs. */
  readonly images: readonly ImageKind[];
  /** Whether it loads PTX of releases later than its own, as only the simulator can. */
  readonly takesNewerPtx?: boolean;
  /** Whether the function exists here. Calling one that does not throws `UnsupportedError`. */
  has(name: DriverFunctionName): boolean;
  /** The cuBLAS functions, found on first use. */
  blas(): BlasFunctions;
  /** @internal What the host could give, counting the caches that it would drop. */
  availableHostBytes(): number;
  /** NCCL, found on first use. */
  nccl(): Nccl;
  /** Does the slow part of opening a primary context off this thread. Call the result once it is open. */
  startInBackground?(ordinal: number): Promise<() => void>;
  /** @internal Tells a backend that checks accesses of memory that changes hands with no call. */
  noteMemory?(note: MemoryNote, address: number, bytes: number, stream: Handle): void;
  /** @internal Tells a backend that finds leaks of one that garbage collection would hide. */
  noteDropped?(label: string): void;
  /** @internal Tells it that the program has been given a device's fault, which is otherwise easy to miss. */
  noteFaultHeard?(): void;
  /** @internal For a launch that must wait on the host. Call the result just before making it. */
  rememberCaller?(): () => void;
  /** More about the most recent failed call, where the backend knows more. */
  lastFailure(): FailureReport | undefined;
}
