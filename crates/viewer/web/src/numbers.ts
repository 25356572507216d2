// Numbers as people read them, in the same words as the command line, and a search among sorted ones.

function scaled(value: number, step: number, units: string[]): string {
  let unit = 0;
  for (; value >= 999.5 && unit + 1 < units.length; unit++) value /= step;
  return `${value.toFixed(unit === 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2)} ${units[unit]}`;
}

export const duration = (ns: number) => scaled(ns, 1000, ["ns", "µs", "ms", "s"]);
export const bytes = (n: number) => scaled(n, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"]);
export const bandwidth = (perSecond: number) => scaled(perSecond, 1000, ["B/s", "kB/s", "MB/s", "GB/s", "TB/s"]);
export const count = (n: number) => n.toLocaleString("en-US");
export const counted = (n: number, one: string, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;
export const share = (part: number, whole: number) => (whole ? `${((part / whole) * 100).toFixed(1)}%` : "–");
export const change = (ns: number) => (ns === 0 ? "0" : (ns < 0 ? "−" : "+") + duration(Math.abs(ns)));
export const clamp = (value: number, least: number, most: number) => Math.min(Math.max(value, least), most);

/** A time in the recording, with the digits that tell multiples of `step` apart, in the unit that suits `latest`. */
export function instant(ns: number, step = 1, latest = ns): string {
  const power = clamp(Math.floor(Math.log10(Math.max(latest, 1)) / 3), 0, 3);
  const digits = Math.max(0, power * 3 - Math.floor(Math.log10(step)));
  return `${(ns / 1000 ** power).toFixed(digits)} ${["ns", "µs", "ms", "s"][power]}`;
}

/** How many items at the start of a list are `before` the rest. */
export function partition<T>(items: readonly T[], before: (item: T) => boolean): number {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (before(items[middle])) low = middle + 1;
    else high = middle;
  }
  return low;
}
