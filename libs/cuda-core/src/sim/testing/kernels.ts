const HEADER = '.version 8.0\n.target sm_70\n.address_size 64\n';

/** A module of one kernel, `k(address, value)`, whose body finds them in %a and %v. */
export function kernelPtx(body: string, declarations = '') {
  return `${HEADER}${declarations}
.visible .entry k(.param .u64 address, .param .u32 value) {
  .reg .b64 %a, %b; .reg .b32 %v, %w; .reg .pred %p;
  ld.param.u64 %a, [address]; ld.param.u32 %v, [value];
  ${body}
  ret;
}`;
}

export const STORE = kernelPtx('st.global.u32 [%a], %v;');
export const INCREMENT = kernelPtx('atom.global.add.u32 %w, [%a], %v;');
export const TRAP = kernelPtx('trap;');

/** Waits for word 0 to be nonzero, then stores one more than that in word 1. */
export const RESIDENT = kernelPtx(`
  wait: ld.volatile.global.u32 %w, [%a]; setp.eq.u32 %p, %w, 0; @%p bra wait;
  add.u32 %w, %w, 1; st.volatile.global.u32 [%a+4], %w;`);

/** Sets the word for the SM that each block runs on. */
export const MARK_SM = kernelPtx(`
  mov.u32 %w, %smid; mul.wide.u32 %b, %w, 4; add.u64 %a, %a, %b; st.global.u32 [%a], 1;`);

/** Stores its value in the managed variable `shared`, which starts as 6. */
export const MANAGED = kernelPtx(
  'st.global.u32 [shared], %v;',
  '.visible .global .attribute(.managed) .align 4 .u32 shared = 6;',
);

export const FAILED_ASSERT = kernelPtx(
  `mov.u64 %b, text; cvta.global.u64 %b, %b;
  { .param .b64 p0; .param .b64 p1; .param .b32 p2; .param .b64 p3; .param .b64 p4;
    st.param.b64 [p0], %b; st.param.b64 [p1], %b; st.param.b32 [p2], 1;
    st.param.b64 [p3], %b; st.param.b64 [p4], 1;
    call.uni __assertfail, (p0, p1, p2, p3, p4); }`,
  `.extern .func __assertfail(.param .b64 a, .param .b64 b, .param .b32 c, .param .b64 d, .param .b64 e);
  .global .align 1 .b8 text[3] = {110, 111, 0};`,
);

/** Prints its value and a newline. */
export const PRINT = kernelPtx(
  `st.global.u32 [%a], %v; mov.u64 %b, format; cvta.global.u64 %b, %b;
  { .param .b64 p0; .param .b64 p1; .param .b32 r;
    st.param.b64 [p0], %b; st.param.b64 [p1], %a; call.uni (r), vprintf, (p0, p1); }`,
  `.extern .func (.param .b32 r) vprintf(.param .b64 f, .param .b64 a);
  .global .align 1 .b8 format[4] = {37, 100, 10, 0};`,
);
