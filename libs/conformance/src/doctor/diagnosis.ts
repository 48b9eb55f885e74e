import type { Backend } from '@warpline/cuda-core';
import type { LinkStatus } from '@warpline/multigpu';
import type { DeviceIdentity } from '../report/report';

/** Something that is wrong, or worth knowing. */
export interface Finding {
  /** Names its kind, such as `NO_DRIVER` or `BROKEN_PEER_ACCESS`. Codes are stable; more may be added. */
  readonly code: string;
  /** What was found. */
  readonly message: string;
  /** What to do about it. */
  readonly fix: string;
}

/** A library that was found. */
export interface FoundLibrary {
  /** The file that was loaded, or a description of the simulator. */
  readonly path: string;
  /** Its version. The driver's is the newest CUDA that it supports, or `unknown` if it will not say. */
  readonly version: string;
}

/** A device that was found. */
export interface DeviceFacts extends DeviceIdentity {
  /** Such as `9.0`. */
  readonly computeCapability: string;
  /** Bytes of memory. */
  readonly totalMemory: number;
}

/** What a probe found between two devices. */
export interface PeerLink {
  /** Their ordinals. */
  readonly devices: readonly [number, number];
  /** `working`, `unavailable` or `broken`. */
  readonly status: LinkStatus;
}

/** Something that Warpline does, and whether this machine can. */
export interface Feature {
  /** Such as `llm` or `compile`. Ids are stable; more may be added. */
  readonly id: string;
  /** The same in words. */
  readonly name: string;
  /** Whether the machine has all that it needs. */
  readonly usable: boolean;
  /** If not, the first thing that is missing. */
  readonly lacks: string | null;
}

/** What {@link diagnose} found. It is plain JSON. */
export interface Diagnosis {
  /** Whether there are no problems. */
  readonly ok: boolean;
  /** Whether the devices are real or simulated. */
  readonly backend: Backend;
  /** The driver, if one could be loaded. */
  readonly driver: FoundLibrary | null;
  /** The devices. There are none if the driver could not be started. */
  readonly devices: readonly DeviceFacts[];
  /** Each pair of devices that work. */
  readonly peers: readonly PeerLink[];
  /** NVRTC, which only compiling needs. */
  readonly nvrtc: FoundLibrary | null;
  /** cuBLAS, which only matrix products need. */
  readonly cublas: FoundLibrary | null;
  /** NCCL, which only communicators need. */
  readonly nccl: FoundLibrary | null;
  /** What this machine can and cannot do. */
  readonly features: readonly Feature[];
  /** What is broken. */
  readonly problems: readonly Finding[];
  /** What is missing or limited, but stops only the feature that needs it. */
  readonly warnings: readonly Finding[];
}

/** @internal What the parts of an examination add to. */
export interface Findings {
  readonly problems: Finding[];
  readonly warnings: Finding[];
}

/** @internal A finding from an error of the library search, whose last sentence is the fix. */
export function findingFrom({ code, message }: { code: string; message: string }): Finding {
  const [, cause, fix] = /^(.*)\n(.*)$/s.exec(message) ?? /^(.*\.) (.*)$/.exec(message) ?? [];
  return { code, message: cause ?? message, fix: fix ?? 'Check that nvidia-smi works.' };
}
