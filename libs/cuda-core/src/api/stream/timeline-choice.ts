import type { ContextState } from '../../engine/context/context-state';
import { ArgumentError } from '../../base/errors';
import { invalid } from '../../base/checks';
import type { Stream } from './stream';
import { Timeline } from '../../engine/queue/timeline';

/** The timeline of a user's `stream` option, which defaults to the context's own. Hot path. */
export function timelineOf(context: ContextState, stream: Stream | undefined): Timeline {
  if (stream === undefined) {
    context.lifetime.assertAlive();
    return context.timeline;
  }
  // A fence has a timeline too.
  if (!(stream?.timeline instanceof Timeline) || !stream.lifetime)
    throw invalid('The stream', 'a stream', stream);
  stream.lifetime.assertAlive();
  return stream.timeline;
}

/** As `timelineOf`, for things that work only on their own context's streams. Hot path. */
export function ownTimeline(
  context: ContextState,
  stream: Stream | undefined,
  what: string,
): Timeline {
  const timeline = timelineOf(context, stream);
  const other = timeline.context;
  if (other === context) return timeline;
  if (other.handle === context.handle && other.runtime === context.runtime) return timeline;
  const message = `The ${what} belongs to ${context.name}, but the stream to ${other.name}`;
  throw new ArgumentError('INVALID_ARGUMENT', message, stream);
}
