import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';

/** What the hub's own clients read from the environment. */
export interface HubSettings {
  readonly endpoint: string;
  readonly cacheFolder: string;
  readonly token: string | undefined;
  readonly offline: boolean;
  /** How long the hub may stay silent when asked for a listing, and during a download. */
  readonly listingTimeoutMs: number;
  readonly downloadTimeoutMs: number;
}

const LONGEST_TIMER_MS = 2 ** 31 - 1;

const isSet = (flag = '') => /^(?:1|on|yes|true)$/i.test(flag);
const expand = (path: string) => path.replace(/^~(?=\/|$)/, homedir());
const timeoutMs = (seconds: string | undefined, otherwise: number) =>
  Math.min((Number(seconds) > 0 ? Number(seconds) : otherwise) * 1000, LONGEST_TIMER_MS);

export function hubSettings(): HubSettings {
  const { env } = process;
  const home = expand(env.HF_HOME || join(env.XDG_CACHE_HOME || '~/.cache', 'huggingface'));
  const token = isSet(env.HF_HUB_DISABLE_IMPLICIT_TOKEN)
    ? undefined
    : env.HF_TOKEN ||
      env.HUGGING_FACE_HUB_TOKEN ||
      stored(env.HF_TOKEN_PATH || join(home, 'token'));
  return {
    endpoint: (env.HF_ENDPOINT || 'https://huggingface.co').replace(/\/+$/, ''),
    cacheFolder: expand(env.HF_HUB_CACHE || env.HUGGINGFACE_HUB_CACHE || join(home, 'hub')),
    // `fetch` would quote a header with a line break in its error, token and all.
    token: token?.replace(/[^!-~]/g, '') || undefined,
    offline: isSet(env.HF_HUB_OFFLINE),
    listingTimeoutMs: timeoutMs(env.HF_HUB_ETAG_TIMEOUT, 10),
    downloadTimeoutMs: timeoutMs(env.HF_HUB_DOWNLOAD_TIMEOUT, 30),
  };
}

function stored(path: string): string | undefined {
  try {
    return readFileSync(expand(path), 'utf8');
  } catch {
    return undefined;
  }
}
