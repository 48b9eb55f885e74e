import type { Context } from '../context';
import { invalid, type Size, toSize } from '../../base/checks';
import { Stream } from './stream';
import { Timeline } from '../../engine/queue/timeline';

/** `CU_STREAM_PER_THREAD`, the highest handle that means "of the current context". */
const LAST_DEFAULT_STREAM = 2;

export function createStream(context: Context, priority = 0): Stream {
  context.state.assertCanCreate('create a stream');
  if (priority !== 0) {
    const { highest, lowest } = context.streamPriorities;
    if (!Number.isInteger(priority) || priority < highest || priority > lowest) {
      throw invalid("A stream's priority", `an integer from ${highest} to ${lowest}`, priority);
    }
  }
  return adopt(context, context.state.createStream(priority), false);
}

export function wrapStream(context: Context, handle: Size): Stream {
  context.state.assertCanCreate('wrap a stream');
  const address = toSize(handle, "A stream's handle");
  if (address <= LAST_DEFAULT_STREAM) {
    throw invalid("A stream's handle", 'that of a created stream', handle);
  }
  return adopt(context, address, true);
}

function adopt(context: Context, handle: number, wrapped: boolean): Stream {
  const { state } = context;
  const timeline = new Timeline(state, handle);
  const lifetime = state.own('stream', {
    invalidate: () => {
      timeline.open = false;
      lifetime.noteUse(timeline, timeline.issued);
    },
    release: () => {
      timeline.close();
      if (!wrapped) state.undo('cuStreamDestroy', handle);
    },
  });
  return new Stream(context, timeline, lifetime, wrapped);
}
