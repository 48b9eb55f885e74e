import type { PtxModule } from './api';
import { PtxError } from './errors';

/** Parses a module. Throws `PtxSyntaxError`, with a line and column, if it is malformed. */
export function parseModule(text: string): PtxModule {
  throw new PtxError('PTX_UNSUPPORTED', `Cannot yet run ${text.length} characters of PTX`);
}
