// The child process of `runDiverted`.
import { execute } from './program';
import { guardOutput } from './terminal';

// A kernel that never ends must not outlive a parent that was killed.
process.on('disconnect', () => process.kill(process.pid, 'SIGTERM'));
process.channel?.unref();

guardOutput();
void execute(process.argv.slice(2), (document) => process.send?.(document));
