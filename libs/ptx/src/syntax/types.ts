/** A PTX data type. Packed types such as `f16x2` have two lanes. */
export interface DataType {
  readonly name: string;
  readonly kind: 'bits' | 'unsigned' | 'signed' | 'float' | 'predicate';
  /** The width of the whole value. */
  readonly bits: number;
  readonly lanes: 1 | 2;
}

function family(kind: DataType['kind'], widths: Record<string, number>): [string, DataType][] {
  return Object.entries(widths).map(([name, bits]) => [
    name,
    { name, kind, bits, lanes: name.endsWith('x2') ? 2 : 1 },
  ]);
}

/** Every type, by its name without the dot. */
export const TYPES: ReadonlyMap<string, DataType> = new Map([
  ...family('predicate', { pred: 1 }),
  ...family('bits', { b8: 8, b16: 16, b32: 32, b64: 64, b128: 128 }),
  ...family('unsigned', { u8: 8, u16: 16, u32: 32, u64: 64, u16x2: 32 }),
  ...family('signed', { s8: 8, s16: 16, s32: 32, s64: 64, s16x2: 32 }),
  ...family('float', { f16: 16, bf16: 16, tf32: 32, f32: 32, f64: 64 }),
  ...family('float', { f16x2: 32, bf16x2: 32, e4m3x2: 16, e5m2x2: 16, f32x2: 64 }),
]);

/** The type of a name that is known to be one. */
export function typeNamed(name: string): DataType {
  return TYPES.get(name) as DataType;
}

export function alignUp(offset: number, align: number): number {
  return offset + ((align - (offset % align)) % align);
}
