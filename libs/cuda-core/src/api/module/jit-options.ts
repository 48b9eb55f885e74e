import { CUjit_option } from '../../driver/generated/enums';
import { addressOf } from '../../native/host-memory';
import { toSize } from '../../base/checks';

const LOG_BYTES = 16 * 1024;

/** The option arrays of a load. The driver writes the compiler's errors to `log`. */
export class JitOptions {
  readonly keys: Int32Array;
  readonly values: BigUint64Array;
  readonly #log = Buffer.alloc(LOG_BYTES);

  constructor(maxRegisters?: number) {
    const options = new Map<number, number>([
      [CUjit_option.CU_JIT_ERROR_LOG_BUFFER, addressOf(this.#log)],
      [CUjit_option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, LOG_BYTES - 1],
    ]);
    if (maxRegisters !== undefined) {
      options.set(CUjit_option.CU_JIT_MAX_REGISTERS, toSize(maxRegisters, 'maxRegisters', 255));
    }
    this.keys = Int32Array.from(options.keys());
    this.values = BigUint64Array.from(options.values(), BigInt);
  }

  get log(): string | undefined {
    return this.#log.toString('utf8', 0, this.#log.indexOf(0)).trim() || undefined;
  }
}
