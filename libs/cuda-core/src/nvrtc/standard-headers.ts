const WIDTHS = [8, 16, 32, 64] as const;

/** 64 bits are `long long`, as libcu++ has them under NVRTC, so that the two can be used together. */
const INTEGERS = { 8: 'char', 16: 'short', 32: 'int', 64: 'long long' };

const integerTypes = WIDTHS.flatMap((bits) =>
  ['int', 'int_least', 'int_fast', ...(bits === 64 ? ['intptr', 'intmax'] : [])].flatMap((stem) => {
    const name = `${stem}${/ptr|max/.test(stem) ? '' : bits}_t`;
    return [
      [name, `signed ${INTEGERS[bits]}`],
      [`u${name}`, `unsigned ${INTEGERS[bits]}`],
    ];
  }),
);

/** The macros for the range of an integer type, such as `INT8_MIN`, `INT8_MAX` and `UINT8_MAX`. */
function range(signed: string, bits: number, unsigned = `U${signed}`): Record<string, string> {
  const [most, long] = [2n ** BigInt(bits - 1) - 1n, bits === 64 ? 'LL' : ''];
  return {
    [`${signed}_MIN`]: `(-${most}${long} - 1)`,
    [`${signed}_MAX`]: `${most}${long}`,
    [`${unsigned}_MAX`]: `${2n * most + 1n}${bits >= 32 ? 'U' : ''}${long}`,
  };
}

/** The macros of each C header, beyond what is built into NVRTC. */
const MACROS: Readonly<Record<string, Record<string, string>>> = {
  stdint: Object.assign(
    { SIZE_MAX: '(~(size_t)0)', 'INT32_C(x)': 'x', 'UINT32_C(x)': 'x##U' },
    { 'INT64_C(x)': 'x##LL', 'UINT64_C(x)': 'x##ULL' },
    ...WIDTHS.map((bits) => range(`INT${bits}`, bits)),
  ),
  limits: {
    ...{ CHAR_BIT: '8', ...range('SCHAR', 8, 'UCHAR'), ...range('SHRT', 16), ...range('INT', 32) },
    ...{ ...range('LONG', 64), ...range('LLONG', 64) },
  },
  float: {
    FLT_MAX: '0x1.fffffep127f',
    FLT_MIN: '0x1p-126f',
    FLT_EPSILON: '0x1p-23f',
    FLT_MANT_DIG: '24',
    DBL_MAX: '0x1.fffffffffffffp1023',
    DBL_MIN: '0x1p-1022',
    DBL_EPSILON: '0x1p-52',
    DBL_MANT_DIG: '53',
  },
  math: {
    INFINITY: '__FLOAT_CONSTANT(0x7f800000, infinity)',
    NAN: '__FLOAT_CONSTANT(0x7fc00000, nan)',
    HUGE_VALF: 'INFINITY',
    HUGE_VAL: '((double)INFINITY)',
    M_PI: `${Math.PI}`,
    M_PI_2: `${Math.PI / 2}`,
    M_PI_4: `${Math.PI / 4}`,
    M_1_PI: `${1 / Math.PI}`,
    M_2_PI: `${2 / Math.PI}`,
    M_2_SQRTPI: '1.1283791670955126',
    ...Object.fromEntries(
      (['E', 'LN2', 'LN10', 'LOG2E', 'LOG10E', 'SQRT2', 'SQRT1_2'] as const).map((name) => [
        `M_${name}`,
        `${Math[name]}`,
      ]),
    ),
  },
  ...{ stddef: {}, stdio: {}, stdlib: {}, string: {}, assert: {} },
};

/** What each C++ header, such as `<cstdint>`, puts in `std`. */
const IN_STD: Readonly<Record<string, string[]>> = {
  stdint: integerTypes.map(([name]) => name),
  stddef: ['size_t', 'ptrdiff_t'],
  stdio: ['printf'],
  stdlib: ['malloc', 'free', 'abs', 'size_t'],
  string: ['memcpy', 'memset'],
  math: [
    'abs fabs fmod fma fmax fmin exp exp2 expm1 log log2 log10 log1p pow sqrt cbrt hypot erf erfc',
    'sin cos tan asin acos atan atan2 sinh cosh tanh ceil floor trunc round rint copysign',
    'isfinite isinf isnan signbit',
  ].flatMap((names) => names.split(' ')),
};

/** libcu++ defines some of the same macros in other words, which is no cause for warning 47. */
const PROLOGUE = `#pragma nv_diag_suppress 47
#if __CUDACC_VER_MAJOR__ >= 13
#define __FLOAT_CONSTANT(bits, name) __builtin_bit_cast(float, bits)
#elif !defined(__FLOAT_CONSTANT)
template <class T> struct __floats { static constexpr T infinity = 1.0f / 0.0f, nan = -(0.0f / 0.0f); };
#define __FLOAT_CONSTANT(bits, name) (+__floats<float>::name)
#endif
`;

function cHeader(stem: string): string {
  const types = stem === 'stdint' ? integerTypes : [];
  return [
    PROLOGUE,
    ...types.map(([name, type]) => `typedef ${type} ${name};\n`),
    ...Object.entries(MACROS[stem]).map(
      ([name, body]) => `#ifndef ${name.replace('(x)', '')}\n#define ${name} ${body}\n#endif\n`,
    ),
  ].join('');
}

/** The part of C's headers that makes sense on a device, by name. NVRTC has none of its own. */
export function standardHeaders(): [name: string, text: string][] {
  return Object.keys(MACROS).flatMap((stem): [string, string][] => {
    const usings = (IN_STD[stem] ?? []).map((name) => `using ::${name};`).join(' ');
    return [
      [`${stem}.h`, cHeader(stem)],
      [`c${stem}`, `${cHeader(stem)}namespace std { ${usings} }\n`],
    ];
  });
}

/** The standard header that declares a type or a macro. */
export function headerDeclaring(name: string): string | undefined {
  if (integerTypes.some(([type]) => type === name)) return 'stdint.h';
  const declares = (stem: string) =>
    [name, `${name}(x)`].some((macro) => Object.hasOwn(MACROS[stem], macro));
  return Object.keys(MACROS).find(declares)?.concat('.h');
}
