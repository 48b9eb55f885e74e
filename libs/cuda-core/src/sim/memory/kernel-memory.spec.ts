import { viewAt } from '../../native/host-memory';
import { paging, PROT_READ_WRITE } from '../../native/paging';
import { simulate } from '../testing/abi';
import { STORE } from '../testing/kernels';

const PRIVATE_ANONYMOUS = 0x22;

test("a kernel uses registered memory at a low address, where Node's own heap can lie", () => {
  // Below where a program is loaded, so that the hint is free.
  const address = paging().mmap(0x20_0000, 4096, PROT_READ_WRITE, PRIVATE_ANONYMOUS, -1, 0);
  expect(address).toBe(0x20_0000);
  const abi = simulate();
  abi.ok('cuMemHostRegister', address, 4096, 2);
  expect(abi.launch(abi.kernel(STORE, 'k'), [BigInt(address + 8), 7])).toBe(0);
  abi.ok('cuCtxSynchronize');
  expect([...new Uint32Array(viewAt(address, 16))]).toEqual([0, 0, 7, 0]);
});

test('a null pointer is not put down to the lowest allocation', () => {
  const abi = simulate();
  abi.alloc(16);
  abi.launch(abi.kernel(STORE, 'k'), [8n, 7]);
  expect(abi.driver.cuCtxSynchronize()).toBe(700);
  expect(abi.driver.lastFailure()?.message).toMatch(
    /^Out-of-bounds global write of 4 bytes at 0x8/,
  );
  expect(abi.driver.lastFailure()?.details.allocation).toBeUndefined();
});
