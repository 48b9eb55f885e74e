import { randomUUID } from 'node:crypto';
import { closeSync, fstatSync, openSync, readdirSync, statSync } from 'node:fs';
import { receiveDescriptors, serveDescriptors } from './index';

const openCount = () => readdirSync('/proc/self/fd').length;

it('passes more descriptors and text than one message holds, and keeps none', async () => {
  const [name, text] = [randomUUID(), 'é'.repeat(500_000)];
  const paths = Array.from({ length: 300 }, (_, i) => (i % 7 ? __filename : __dirname));
  const before = openCount();
  const fds = paths.map((path) => openSync(path, 'r'));
  const server = await serveDescriptors(name, text, fds);
  const message = await receiveDescriptors(name);
  expect(message.text.trimStart() === text).toBe(true);
  expect(message.fds.map((fd) => fstatSync(fd).ino)).toEqual(
    paths.map((path) => statSync(path).ino),
  );
  message.fds.forEach((fd) => closeSync(fd));
  server.close();
  // libuv keeps one in reserve once it has had a socket.
  expect(openCount()).toBeLessThanOrEqual(before + 1);
  await expect(receiveDescriptors(name)).rejects.toMatchObject({ code: 'ECONNREFUSED' });
});

it('neither end deals with another user', async () => {
  const name = randomUUID();
  const server = await serveDescriptors(name, 'secret', [openSync(__filename, 'r')]);
  const [self, other] = [process.geteuid(), process.geteuid() + 1];
  // The client checks the kernel's word against its own user first, and then the server does.
  const geteuid = jest.spyOn(process, 'geteuid').mockReturnValueOnce(self).mockReturnValue(other);
  expect(await receiveDescriptors(name)).toEqual({ text: '', fds: [] });
  await expect(receiveDescriptors(name)).rejects.toMatchObject({ code: 'EACCES' });
  geteuid.mockRestore();
  server.close();
});
