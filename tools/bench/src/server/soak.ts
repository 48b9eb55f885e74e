import { setTimeout } from 'node:timers/promises';
import type { Metric, Report } from '../report/report';
import { complete, metricsOf, promptOf } from './clients';
import { NAMES, type Server, startWarpline } from './servers';
import type { Setting } from './speed';

const CLIENTS = 64;
/** A budget of this many times the model holds two, and not three. */
const ROOM = 2.9;
const [PARTS, SAMPLES_IN_PART] = [3, 20];

const row = (what: string, unit: string, bound: number): Metric => ({
  title: `64 clients on three 1B models with room for two: ${what}`,
  unit,
  better: 'lower',
  targets: [{ bound }],
});

/** The rows of {@link soak}. */
export const SOAK_METRICS: Record<string, Metric> = {
  failed: row('good requests that failed', 'requests', 0),
  hostGrowth: row("growth of the process's memory in the last third", 'MiB', 16),
  deviceGrowth: row("growth of the device's memory in the last third", 'MiB', 64),
};

const SCHEMA = { type: 'object', properties: { sure: { type: 'boolean' } }, required: ['sure'] };
const UNDER_SCHEMA = {
  messages: [{ role: 'user', content: 'Hi' }],
  response_format: { type: 'json_schema', json_schema: { schema: SCHEMA } },
};

/** Makes a client's next request, and says how it went. Of eight, one is bad and one is abandoned. */
async function visit(server: Server, client: number, turn: number, tokens: number) {
  const count = client + turn;
  const kind = (['refused', 'left'] as const).at(count % 8) ?? 'answered';
  const body = {
    ...(count % 32 === 2 ? UNDER_SCHEMA : { prompt: promptOf(client) }),
    model: NAMES[(turn + (client >> 5)) % NAMES.length],
    max_tokens: tokens,
    n: kind === 'refused' ? 0 : 1,
  };
  const answer = await complete(server, body, kind === 'left');
  const isWhole = kind !== 'answered' || answer.tokens > 0;
  return isWhole && answer.status === (kind === 'refused' ? 400 : 200) ? kind : 'failed';
}

/** Keeps the clients busy, and compares the peaks of memory in the last two thirds of the time. */
export async function soak(report: Report, setting: Setting, seconds: number): Promise<void> {
  await using server = await startWarpline(setting.model, ROOM, setting.flags);
  const counts = { answered: 0, refused: 0, left: 0, failed: 0 };
  let isOver = false;
  const client = async (_: unknown, id: number) => {
    for (let turn = 0; !isOver; turn++) counts[await visit(server, id, turn, setting.tokens)]++;
  };
  const clients = Promise.all(Array.from({ length: CLIENTS }, client));

  const { total } = setting.on.memoryInfo();
  const peaks: { host: number; device: number }[] = [];
  for (let part = 0; part < PARTS; part++) {
    const peak = { host: 0, device: 0 };
    for (let sample = 0; sample < SAMPLES_IN_PART; sample++) {
      await Promise.race([clients, setTimeout((1000 * seconds) / PARTS / SAMPLES_IN_PART)]);
      const read = await metricsOf(server);
      peak.host = Math.max(peak.host, Math.round(read('process_resident_bytes') / 2 ** 20));
      peak.device = Math.max(
        peak.device,
        Math.round((total - read('device_free_bytes')) / 2 ** 20),
      );
    }
    peaks.push(peak);
    const loads = (await metricsOf(server))('model_loads_total');
    console.log(JSON.stringify({ ...counts, loads, peakMiB: peak }));
  }
  isOver = true;
  await clients;
  const [before, last] = peaks.slice(-2);
  report.add('Warpline', {
    failed: counts.failed,
    hostGrowth: Math.max(0, last.host - before.host),
    deviceGrowth: Math.max(0, last.device - before.device),
  });
}
