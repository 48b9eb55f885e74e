import { createHash, timingSafeEqual } from 'node:crypto';
import { BlockList, isIP } from 'node:net';
import { Refusal } from './refusal';

/** Who may use a handler. */
export interface AccessOptions {
  /** What clients must send as `Authorization: Bearer KEY`. Only `/health` is open without it. */
  readonly apiKey?: string;
  /**
   * Without a key, requests must be addressed to localhost, a loopback address or one of these
   * names, so that a web page cannot reach the server by pointing its own name at it.
   */
  readonly allowedHosts?: readonly string[];
  /** The web pages that may call it besides its own, such as `https://app.example.com`. */
  readonly allowedOrigins?: readonly string[];
}

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet('127.0.0.0', 8);
LOOPBACK.addAddress('::1', 'ipv6');

/** Whether a name or an address can only mean this machine. */
export function isLoopback(host: string): boolean {
  const address = host.replace(/^\[(.*)\]$/, '$1');
  const version = isIP(address);
  return version ? LOOPBACK.check(address, version === 4 ? 'ipv4' : 'ipv6') : host === 'localhost';
}

/** Refuses a request that a web page of another origin could have made. */
export function checkSource({ url, headers }: Request, options: AccessOptions): void {
  const { apiKey, allowedHosts = [], allowedOrigins = [] } = options;
  const { host, hostname } = new URL(url);
  if (apiKey === undefined && !isLoopback(hostname) && !allowedHosts.includes(hostname)) {
    throw new Refusal(
      403,
      'host_not_allowed',
      'Without an API key, this server answers only as localhost',
    );
  }
  const origin = headers.get('Origin');
  if (origin === null || allowedOrigins.includes(origin)) return;
  if (origin === `http://${host}` || origin === `https://${host}`) return;
  throw new Refusal(403, 'origin_not_allowed', 'Web pages of this origin may not use this server');
}

const digest = (text: string) => createHash('sha256').update(text).digest();

/** Refuses a request that lacks the key. */
export function checkKey({ headers }: Request, { apiKey }: AccessOptions): void {
  const given = /^Bearer +(.*)$/i.exec(headers.get('Authorization') ?? '')?.[1] ?? '';
  if (apiKey === undefined || timingSafeEqual(digest(given), digest(apiKey))) return;
  throw new Refusal(401, 'invalid_api_key', 'The API key is missing or wrong');
}
