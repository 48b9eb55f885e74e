import type { Context } from '../compile/context';
import { checkForm } from './legality';

/** The oldest target and ISA version for which ptxas takes each form. The first match counts. */
const INTRODUCED: readonly (readonly [form: RegExp, target: number, version: number])[] = [
  [/^(ldu?|st)\..*\b(v4\.\w64|v8\.\w32)$/, 100, 8.8],
  [/^cvt\..*satfinite.*\.(bf16|b?f16x2|tf32)\.f32$/, 80, 8.1],
  [/^(atom|red)\..*\bv[248]\b/, 90, 8.1],
  [/^(elect|wgmma|setmaxnreg|cp\.async\.bulk)\b|_tx\b|[us]16x2|^(min|max)\..*relu/, 90, 8.0],
  [/^fence\..*\b(async|mbarrier_init)\b/, 90, 8.0],
  [/^(stmatrix|mapa|getctarank|griddepcontrol|mbarrier\.try_wait)\b|\bcluster\b/, 90, 7.8],
  [/^(add|sub|mul|setp?|tanh|ex2|atom|red)\..*bf16|^cvt\.r[nz]\..*tf32/, 90, 7.8],
  [/^cvt\.(?=.*bf16).*\b([us]\d+|f16|f64|bf16\.bf16)\b/, 90, 7.8],
  [/^cvt\..*\be\dm\d/, 89, 7.8],
  [/^movmatrix\b/, 75, 7.8],
  [/^(bmsk|szext)\b/, 70, 7.6],
  [/^createpolicy\b|L2::(cache_hint|256B)/, 80, 7.4],
  [/^(alloca|stacksave|stackrestore)\b/, 52, 7.3],
  [/xorsign/, 86, 7.2],
  [/^(redux|mbarrier|cp\.async)\b|bf16|tf32|relu|NaN|^(min|max)\..*f16/, 80, 7.0],
  [/^cvt\..*f16x2\.f32|m16n8k(16|32)|m16n8k4/, 80, 7.0],
  [/^(tanh|ex2\..*f16)/, 75, 7.0],
  [/^ldmatrix\b|m16n8k8|m8n8k16|^cvt\.pack\..*[us][24]\b/, 75, 6.5],
  [/^cvt\.pack\b|^wmma\..*[us](8|32)\b/, 72, 6.3],
];

/** Refuses an instruction that the module's `.target` or `.version` is too old for, as a GPU does. */
export function checkAvailable(c: Context): void {
  const { syntax, availableForms } = c.fn.program.module;
  const { target, version } = syntax;
  const name = [c.opcode, ...c.instruction.modifiers].join('.');
  if (availableForms.has(name)) return;
  const targetNumber = parseInt(target.split('_')[1]);
  checkForm(c, name, targetNumber, Number(version));
  const [, oldestTarget = 0, oldestVersion = 0] =
    INTRODUCED.find(([form]) => form.test(name)) ?? [];
  if (targetNumber < oldestTarget) {
    c.malformed(`${name} needs .target sm_${oldestTarget} or later, not ${target}`);
  }
  if (Number(version) < oldestVersion) {
    c.malformed(`${name} needs .version ${oldestVersion.toFixed(1)} or later, not ${version}`);
  }
  availableForms.add(name);
}
