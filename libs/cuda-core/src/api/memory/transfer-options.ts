import type { PeerRoute } from '../../transfer/peer-copy';
import type { OnStream, Stream } from '../stream/stream';

/** Options of a copy that can be awaited. */
export interface TransferOptions extends OnStream {
  /** Stops a staged copy between chunks, leaving the destination partly written. */
  signal?: AbortSignal;
}

/** Options of {@link DeviceSlice.copyFromPeer}. */
export interface PeerCopyOptions extends TransferOptions {
  /** The stream whose queued work produces the source. By default, all that use the source. */
  sourceStream?: Stream;
  /**
   * `direct` leaves the copy to the driver. `staged` goes through pinned host memory, and is the
   * default only for a link that is {@link Device.markLinkBroken | known to be broken}.
   */
  route?: PeerRoute;
}
