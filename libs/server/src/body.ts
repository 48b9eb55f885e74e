import { STALL_MS } from './limits';
import { Refusal } from './refusal';

/** A body as text, within a limit on its size and on the time that it takes. */
export async function readBody(
  { body, headers }: Request,
  limit: number,
  signal: AbortSignal,
): Promise<string> {
  const tooLarge = () =>
    new Refusal(413, 'request_too_large', `A request's body may have ${limit} bytes at most`);
  if (Number(headers.get('Content-Length')) > limit) throw tooLarge();
  if (signal.aborted) throw signal.reason;
  const reader = body?.getReader();
  const chunks: Uint8Array[] = [];
  let stop!: (refusal: unknown) => void;
  const stopped = new Promise<never>((_, reject) => (stop = reject));
  const abort = () => stop(signal.reason);
  const timer = setTimeout(
    () => stop(new Refusal(408, 'timeout', 'The body took too long')),
    STALL_MS,
  );
  signal.addEventListener('abort', abort);
  const readAll = async () => {
    for (
      let bytes = 0, next = await reader?.read();
      next && !next.done;
      next = await reader?.read()
    ) {
      if ((bytes += next.value.length) > limit) throw tooLarge();
      chunks.push(next.value);
    }
    return new TextDecoder('utf-8', { fatal: true }).decode(Buffer.concat(chunks));
  };
  try {
    return await Promise.race([readAll(), stopped]);
  } catch (error) {
    throw error instanceof Refusal
      ? error
      : new Refusal(400, 'invalid_json', 'The body is cut short, or is not UTF-8');
  } finally {
    clearTimeout(timer);
    signal.removeEventListener('abort', abort);
  }
}
