import fc from 'fast-check';
import { markHeard } from '../queue/failures';
import { Damage } from './damage';

it('knows the state of every byte', () => {
  const errors = { certain: new Error(), heard: markHeard(new Error()), unheard: new Error() };
  const kinds = fc.constantFrom('certain', 'heard', 'unheard', 'overwrite', 'retry');
  const property = fc.property(fc.array(fc.tuple(kinds, fc.nat(12), fc.nat(8))), (steps) => {
    const damage = new Damage();
    const [certain, doubtful] = [Array(20).fill(undefined), Array(20).fill(undefined)];
    for (const [kind, start, bytes] of steps) {
      if (kind in errors) damage.add(start, bytes, errors[kind], kind === 'certain');
      else damage[kind](start, bytes);
      for (let at = start; at < start + bytes; at++) {
        if (kind === 'certain' || kind === 'overwrite') certain[at] = errors[kind];
        if (kind === 'retry' ? doubtful[at] === errors.heard : kind !== 'certain')
          doubtful[at] = errors[kind];
      }
    }
    return certain.every((error, at) => damage.errorIn(at, 1) === (error ?? doubtful[at]));
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
