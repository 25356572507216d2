// The JSON that the Rust side gives. Times are nanoseconds since the recording began.

export type Kind = "kernel" | "collective" | "copy" | "fill" | "call" | "wait" | "range" | "counted";
export type Interval = [from: number, to: number];

export const isWork = (kind: Kind) => ["kernel", "collective", "copy", "fill"].includes(kind);

/** An event: its row, and its place in that row. */
export interface Id {
  row: number;
  index: number;
}

export interface Hit extends Id {
  start: number;
  duration: number;
  name: string;
  kind: Kind;
}

export interface Track {
  name: string;
  kind: "stream" | "ranges" | "calls" | "counted" | "memory" | "counter";
  rows: number[];
  series?: [number: number, least: number, most: number];
}

/** One process's use of one GPU, or its threads. */
export interface Group {
  process: string;
  pid: number | null;
  name: string;
  tracks: Track[];
}

export interface Coverage {
  incomplete_because: string[];
  losses: { cause: string; events: number }[];
  earlier_events: number;
  host_only: boolean;
  dropped_calls: boolean;
  cut: boolean;
  windowed: boolean;
  instrumented: boolean;
  simulated: boolean;
  partial_job: { ranks: number; world_size: number } | null;
}

export interface Occurrences {
  file: string | null;
  line: number | null;
  function: string | null;
  range: string | null;
  name: string | null;
  time_ns: number;
  count: number;
  worst_at_ns: number;
  worst_ns: number;
}

export interface Kernel {
  name: string;
  short: string;
  kind: Kind;
  calls: number;
  total_ns: number;
  min_ns: number;
  max_ns: number;
  histogram: [from: number, to: number, count: number][];
  longest: Hit;
}

/** A node of a tree that is listed depth first. */
export interface Flame {
  depth: number;
  name: string;
  kind: Kind | null;
  count: number;
  total_ns: number;
}

export interface Owner {
  process: number;
  pid: number | null;
  rank: number | null;
}

export type Step = [
  number: number,
  start: number,
  duration: number,
  parts: [compute: number, communication: number, copies: number, idle: number],
  warmup: boolean,
  slow: boolean,
];

export interface Efficiency {
  name: string;
  shapes: string;
  dtype: string | null;
  calls: number;
  total_ns: number;
  flops_per_second: number | null;
  bytes_per_second: number | null;
  peak_flops_per_second: number | null;
  peak_bytes_per_second: number | null;
}

export interface Collective {
  name: string;
  dtype: string | null;
  bytes: number | null;
  group: string | null;
  ranks: number | null;
  ranks_assumed: boolean;
  calls: number;
  total_ns: number;
  bus_bytes_per_second: number | null;
}

export interface Holder {
  name: string | null;
  operator: string | null;
  module: string | null;
  file: string | null;
  line: number | null;
  tensors: number;
  bytes: number;
}

/** The first rows of some of the summary's tables. */
export interface Tables {
  steps: { count: number; median_ns: number; warmup_steps: number } | null;
  steps_by_rank: (Owner & { median_ns: number })[];
  by_step: Step[];
  by_efficiency: Efficiency[];
  by_collective: Collective[];
  by_module: { name: string; calls: number; total_ns: number; backward_ns: number }[];
  by_process: (Owner & { busy_ns: number; span_ns: number; compute_ns: number; exposed_communication_ns: number })[];
  tensor_peaks: (Owner & { device: number | null; at_ns: number; allocated_bytes: number; holders: Holder[] })[];
  work_ns: number;
}

export const ownerName = ({ rank, pid, process }: Owner) =>
  rank === null ? `process ${pid ?? process}` : `rank ${rank}`;

/** The search for one whole name. */
export const exactly = (name: string) => `"${name}"`;

export interface Link {
  kind: string;
  launch: number | null;
  after_launch: number | null;
  what: string | null;
  operator: string | null;
  /** Its launch, or else the one that it follows. */
  hit: Hit | null;
  /** Whether it is the launch that the search names. */
  is_named: boolean;
}

export interface Overview {
  finding: { symptom: string | null; links: Link[] } | null;
  tables: Tables;
  name: string;
  command: string | null;
  imported: string | null;
  not_replayable_because: string[];
  processes: number;
  files: { file: string; aligned_on: "reference" | "collectives" | "wall_clock"; error_ns: number }[];
  coverage: Coverage;
  counts: { calls: number; kernels: number; memcpys: number; memsets: number };
  kernel_time_ns: number;
  occupancy: { busy_ns: number; idle_ns: number; span_ns: number };
  split: { exposed_communication_ns: number; exposed_copy_ns: number };
  memory: [device: number, peak: number, at: number][];
  ranks: {
    collectives: number;
    straggler: number | null;
    by_rank: (Owner & { arrived_last: number; delayed_ns: number; waited_ns: number })[];
  } | null;
  advice: { problem: string; remedy: string; time_ns: number; places: Occurrences[] }[];
  extent: Interval | null;
  work_extent: Interval | null;
  longest_gap: Interval | null;
  longest_kernel: Hit | null;
  longest_collective: Hit | null;
  longest_copy: Hit | null;
  groups: Group[];
  kernels: Kernel[];
  by_stack: Flame[];
  by_range: Flame[];
}

export interface Change {
  name: string;
  trend: "slower" | "faster" | "same" | "appeared" | "gone";
  before_ns: number;
  after_ns: number;
  change_ns: number;
  before_calls: number | null;
  after_calls: number | null;
}

export interface Diff {
  changes: Record<"totals" | "by_kernel" | "by_memcpy" | "by_range" | "by_call", Change[]> &
    Record<"before" | "after", Coverage> & {
      steps: { median: Change; interval_ns: Interval | null } | null;
      iterations: { before: number; after: number; totals: Change[] } | null;
    };
  /** Those of `by_kernel`. */
  short_names: string[];
  left_out: number;
}

export interface Contents {
  names: string[];
  diff: Diff | null;
}

export const CRITICAL = 1;
export const MATCHES = 2;

/** One event, or a run of `count` that are too short to tell apart. `callRow` is -1 unless it has a call. */
export type Span = [
  start: number,
  duration: number,
  label: number,
  index: number,
  count: number,
  busy: number,
  flags: number,
  callRow: number,
  callStart: number,
];

export type Point = [time: number, value: number];

export interface Window {
  from: number;
  to: number;
  columns: number;
  rows: number[];
  series: number[];
  search: string;
}

export interface View {
  rows: Record<number, Span[] | undefined>;
  series: Record<number, Point[] | undefined>;
  labels: Record<number, [name: string, kind: Kind, ...unknown[]]>;
}

export type Cursor = Id & { start: number };
export type Direction = "forward" | "backward";

export interface Found {
  matches: number;
  hit: Hit | null;
}

export interface Statistics {
  busy_ns: number;
  /** From the first start of work to the last end. */
  span_ns: number;
  merged: number;
  kinds: [kind: Kind, count: number, total: number][];
  names: [name: string, kind: Kind, count: number, total: number][];
}

/** The fields of `gpureel view --json`, each only for the kinds of event that have it. */
export interface Fields {
  device?: number | null;
  stream?: number | null;
  thread?: number;
  grid?: number[];
  block?: number[];
  cluster?: number[] | null;
  registers?: number;
  static_shared_bytes?: number;
  dynamic_shared_bytes?: number;
  local_bytes?: number;
  graph?: number | null;
  node?: number | null;
  mangled_name?: string;
  bytes?: number | null;
  value?: number;
  memory?: string | null;
  address?: number | null;
  error?: string | null;
  domain?: string | null;
  detail?: string | null;
  types?: string;
  module?: string;
  forward?: string;
  arguments?: { name: string; value: string }[] | null;
}

/** What `memtrace` counted, of a launch or of one instruction. */
export interface Traffic {
  loads: number;
  stores: number;
  atomics: number;
  scalar_loads: number;
  bytes: number;
  coalescing: number | null;
}

export interface Site extends Traffic {
  pc: number;
  kind: string;
  instruction: string | null;
  file: string | null;
  line: number | null;
}

export interface Shape {
  accesses?: Traffic & { instructions: number | null; sites: Site[] };
  event: Fields | null;
  counters: [name: string, value: number | null][];
}

export interface Details {
  hit: Hit;
  name: string;
  critical: boolean;
  shape: Shape;
  launch: number;
  stack: string[];
  ranges: [name: string, detail: string][];
  call: Hit | null;
  work: Hit[];
  /** A kernel's, from the server of a capture. */
  parameters?: string[];
}

/** One trace, from the server or from the page itself. */
export interface Source {
  contents: Contents;
  /** Its place among `contents.names`. */
  trace: number;
  overview: Overview;
  /** Neighbouring events that are shorter than this have been merged for good. */
  grain: number;
  view(window: Window): Promise<View>;
  search(text: string, from: Cursor | null, direction: Direction): Promise<Found>;
  statistics(span: Interval): Promise<Statistics>;
  details(id: Id): Promise<Details | null>;
}

/** The trace that the address asks for, or else the later one. */
export function chooseTrace(contents: Contents, asked: number | null): number {
  return asked !== null && asked in contents.names ? asked : contents.names.length - 1;
}
