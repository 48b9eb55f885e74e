import MarkdownIt from 'markdown-it';

/** One block of TypeScript in a page. */
export interface Sample {
  readonly page: string;
  /** The line of its opening fence, counted from 1. */
  readonly line: number;
  readonly code: string;
}

/** The TypeScript blocks of a Markdown page, including those inside lists and quotes. */
export function samplesIn(page: string, markdown: string): Sample[] {
  return new MarkdownIt()
    .parse(markdown.replace(/^\uFEFF/, ''), {})
    .filter(({ type, info }) => type === 'fence' && /^\s*(ts|typescript)\b/i.test(info))
    .map(({ map, content }) => ({ page, line: (map?.[0] ?? 0) + 1, code: content }));
}
