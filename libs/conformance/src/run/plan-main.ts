// Prints a plan for jest, which must know every test and every skip before it can wait for anything.
import { failureReply } from './protocol';
import type { Settings } from './settings';
import { Supervisor } from './supervisor';

const [settings, source] = process.argv.slice(2);

const supervisor = new Supervisor(JSON.parse(settings) as Settings);

void supervisor
  .plan([source])
  .finally(() => supervisor.close())
  .then((value) => ({ value }), failureReply)
  .then((reply) => process.stdout.write(JSON.stringify(reply)));
