import { mkdtempSync, readFileSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import {
  CompilerState,
  Extractor,
  ExtractorConfig,
  ExtractorLogLevel,
} from '@microsoft/api-extractor';
import { type EntryPoint, checkout } from './entry-points';
import type { Reports } from './report-folder';

function configure({ name, folder, types }: EntryPoint, output: string): ExtractorConfig {
  return ExtractorConfig.prepare({
    configObjectFullPath: undefined,
    packageJsonFullPath: join(folder, 'package.json'),
    configObject: {
      projectFolder: folder,
      mainEntryPointFilePath: types,
      newlineKind: 'lf',
      compiler: {
        overrideTsconfig: { extends: join(checkout, 'tsconfig.base.json'), files: [types] },
      },
      apiReport: {
        enabled: true,
        reportFileName: name.split('/').slice(1).join('.'),
        reportFolder: output,
        reportTempFolder: join(output, 'temp'),
        // A type that an export mentions is part of the API, whether or not it is exported.
        includeForgottenExports: true,
      },
      messages: { compilerMessageReporting: { default: { logLevel: ExtractorLogLevel.Error } } },
    },
  });
}

/** API Extractor's report of each entry point. */
export function apiReports(entries: readonly EntryPoint[]): Reports {
  const output = mkdtempSync(join(tmpdir(), 'warpline-api-'));
  try {
    const configs = entries.map((entry) => configure(entry, output));
    const additionalEntryPoints = entries.map(({ types }) => types);
    const compilerState = CompilerState.create(configs[0], { additionalEntryPoints });
    for (const config of configs) {
      const { succeeded } = Extractor.invoke(config, {
        compilerState,
        localBuild: true,
        messageCallback: (message) => (message.handled = message.logLevel !== 'error'),
      });
      if (!succeeded) throw new Error(`API Extractor failed on ${config.mainEntryPointFilePath}`);
    }
    const files = readdirSync(output).filter((file) => file.endsWith('.api.md'));
    return new Map(files.map((file) => [file, readFileSync(join(output, file), 'utf8')]));
  } finally {
    rmSync(output, { recursive: true });
  }
}
