import { throwIfAborted } from '@warpline/cuda-core';
import { HubError, quote } from '../errors';
import type { HubSettings } from './settings';

/** A file as the hub lists it. */
export interface HubFile {
  readonly path: string;
  readonly bytes: number;
  /** SHA-256 of a large file, or git's SHA-1 of a small one. It names the file in the cache. */
  readonly hash: string;
}

interface TreeItem {
  type: string;
  path: string;
  size: number;
  oid: string;
  lfs?: { oid: string };
}

const HASH = /^(?:[\da-f]{40}|[\da-f]{64})$/;

/** The hub lists 1,000 files a page, and allows 100,000 in a repository. */
const MAX_PAGES = 200;

/** One repository on the hub. The hub's own client is not used, since it cannot resume. */
export class Repository {
  constructor(
    readonly name: string,
    readonly settings: HubSettings,
    readonly signal: AbortSignal | undefined,
  ) {}

  /** The latest commit and its files, whose names are safe to use as paths. */
  async list(): Promise<{ commit: string; files: HubFile[] }> {
    const api = `${this.settings.endpoint}/api/models/${this.name}`;
    const { value: info } = await this.#json<{ sha?: string } | null>(`${api}/revision/main`);
    const commit = String(info?.sha);
    if (!HASH.test(commit)) throw this.#badAnswer('names no commit');
    const files: HubFile[] = [];
    let url: string | undefined = `${api}/tree/${commit}?recursive=true`;
    for (let pages = 0; url; pages++) {
      const page: { value: TreeItem[]; next?: string } = await this.#json(url);
      if (!Array.isArray(page.value) || pages === MAX_PAGES) throw this.#badAnswer('is no listing');
      for (const item of page.value) if (item?.type === 'file') files.push(this.#fileOf(item));
      url = page.next;
    }
    return { commit, files };
  }

  /** A file's bytes from `start` on, whether or not the server honours ranges. */
  async *read(commit: string, file: HubFile, start: number): AsyncGenerator<Uint8Array> {
    const { endpoint, downloadTimeoutMs } = this.settings;
    const path = file.path.split('/').map(encodeURIComponent).join('/');
    const url = `${endpoint}/${this.name}/resolve/${commit}/${path}`;
    const range = start > 0 ? { range: `bytes=${start}-` } : undefined;
    let skip = 0;
    const onResponse = ({ status }: Response) => (skip = status === 206 ? 0 : start);
    for await (const chunk of this.#get(url, downloadTimeoutMs, onResponse, range)) {
      if (chunk.length > skip) yield chunk.subarray(skip);
      skip = Math.max(0, skip - chunk.length);
    }
  }

  #fileOf({ path, size, oid, lfs }: TreeItem): HubFile {
    const hash = lfs?.oid ?? oid;
    const escapes = String(path)
      .split('/')
      .some((part) => /^\.{0,2}$|\0/.test(part));
    if (typeof path !== 'string' || escapes || !Number.isSafeInteger(size) || size < 0) {
      throw this.#badAnswer(`lists the impossible file ${quote(String(path))}`);
    }
    // The hub hides the hashes of a gated repository from those who have no access.
    return { path, bytes: size, hash: HASH.test(hash) ? hash : '' };
  }

  async #json<T>(url: string): Promise<{ value: T; next?: string }> {
    let next: string | undefined;
    const onResponse = ({ headers }: Response) => {
      const link = /<([^>]+)>;\s*rel="next"/.exec(headers.get('link') ?? '')?.[1];
      // Only the query is taken: a mirror's links may name the hub, and the token goes with this.
      next = link && url.split('?')[0] + new URL(link, url).search;
    };
    const chunks: Uint8Array[] = [];
    for await (const chunk of this.#get(url, this.settings.listingTimeoutMs, onResponse)) {
      chunks.push(chunk);
    }
    try {
      return { value: JSON.parse(Buffer.concat(chunks).toString()) as T, next };
    } catch {
      throw this.#badAnswer('is not JSON');
    }
  }

  /** `fetch` drops the token when it follows a redirect to another origin. */
  async *#get(url: string, timeoutMs: number, onResponse: (response: Response) => void, more = {}) {
    const { token, endpoint } = this.settings;
    const headers = {
      'accept-encoding': 'identity',
      ...(token && { authorization: `Bearer ${token}` }),
      ...more,
    };
    const controller = new AbortController();
    const stop = () => controller.abort(new Error(`no answer for ${timeoutMs / 1000} s`));
    const silence = setTimeout(stop, timeoutMs);
    this.signal?.addEventListener('abort', stop);
    try {
      throwIfAborted(this.signal);
      const response = await fetch(url, { headers, signal: controller.signal });
      if (!response.ok) throw this.refusal(response.status);
      onResponse(response);
      for await (const chunk of response.body ?? []) {
        yield chunk as Uint8Array;
        silence.refresh();
      }
    } catch (error) {
      throwIfAborted(this.signal);
      if (error instanceof HubError) throw error;
      const { message } = ((error as Error).cause ?? error) as Error;
      const problem = `cannot reach ${endpoint}: ${message}`;
      throw new HubError('HUB_UNREACHABLE', this.name, problem, { cause: error });
    } finally {
      clearTimeout(silence);
      this.signal?.removeEventListener('abort', stop);
      stop();
    }
  }

  /** The error for an HTTP status. */
  refusal(status: number): HubError {
    if (status === 401 || status === 403) {
      const advice = this.settings.token ? 'check that your token has access' : 'set HF_TOKEN';
      const problem = `access was refused. Check the name. If the model is private or gated, ${advice}`;
      return new HubError('HUB_DENIED', this.name, problem);
    }
    return status === 404
      ? new HubError('HUB_NOT_FOUND', this.name, 'the hub has no such model or file')
      : new HubError('HUB_UNREACHABLE', this.name, `the hub answered with status ${status}`);
  }

  #badAnswer(problem: string): HubError {
    const { endpoint } = this.settings;
    return new HubError('HUB_UNREACHABLE', this.name, `the answer from ${endpoint} ${problem}`);
  }
}
