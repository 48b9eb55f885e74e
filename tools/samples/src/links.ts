import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import MarkdownIt from 'markdown-it';

const tokensOf = (page: string) => new MarkdownIt().parse(readFileSync(page, 'utf8'), {});

/** The anchors that GitHub gives a page's headings. */
function anchorsOf(page: string): string[] {
  return tokensOf(page)
    .filter((_, index, tokens) => tokens[index - 1]?.type === 'heading_open')
    .map(({ content }) =>
      content
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
}

/** A page's relative links that lead to no file, or to no heading. */
export function brokenLinks(page: string): string[] {
  return tokensOf(page)
    .flatMap(({ children }) => children ?? [])
    .flatMap((token) => String(token.attrGet('href') ?? token.attrGet('src') ?? '') || [])
    .filter((link) => {
      if (URL.canParse(link)) return false;
      const [path, anchor] = link.split('#');
      const target = path ? join(dirname(page), path) : page;
      return !existsSync(target) || (anchor !== undefined && !anchorsOf(target).includes(anchor));
    });
}
