/** A `CUresult`, or the status of another NVIDIA library. Zero is success. */
export type Status = number;

/** An opaque handle such as a `CUstream`. Zero is null. */
export type Handle = number;

/** A 64-bit integer argument: `size_t`, `CUdeviceptr` or `unsigned long long`. */
export type Integer64 = number | bigint;

/** A pointer argument: the memory of a view, a native address, or null. */
export type Pointer = ArrayBufferView | number | bigint | null;

/** A `const char *` argument. */
export type Text = string | Pointer;

/** Where a field lies in a C struct, in bytes. */
export interface FieldLayout {
  /** Distance from the start of the struct. */
  readonly offset: number;
  /** Size of the field. */
  readonly size: number;
}

/** The layout of a C struct or union. Nested members have dotted names, such as `location.id`. */
export interface StructLayout {
  /** `sizeof` the struct. */
  readonly size: number;
  /** `alignof` the struct. */
  readonly align: number;
  /** Its members. */
  readonly fields: Readonly<Record<string, FieldLayout>>;
}
