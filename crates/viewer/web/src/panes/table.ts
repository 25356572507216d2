// A table that sorts by any column, and shows its rows a page at a time.

import { tinted } from "../colours";
import type { Kind } from "../data";
import { button, type Child, div, element, fill, span, titled } from "../dom";
import { count } from "../numbers";
import type { Session } from "../session";

const PAGE = 100;

export interface Column<Row> {
  name: string;
  /** Numbers sort downwards first, and text upwards. */
  key?: (row: Row) => number | string;
  cell: (row: Row) => Child;
  className?: string;
}

export function numeric<Row>(name: string, key: (row: Row) => number, show: (value: number) => string): Column<Row> {
  return { name, key, cell: (row) => show(key(row)) };
}

/** A column of numbers that some rows lack. */
export function sparse<Row>(
  name: string,
  key: (row: Row) => number | null,
  show: (value: number) => string,
): Column<Row> {
  const cell = (value: number | null) => (value === null ? "–" : show(value));
  return { name, key: (row) => key(row) ?? -1, cell: (row) => cell(key(row)) };
}

/** A column of text that leads nowhere. It takes the width that the others leave. */
export function words<Row>(name: string, key: (row: Row) => string): Column<Row> {
  return { name, key, cell: (row) => titled(key(row), span("name", key(row))), className: "wide" };
}

/** A column of names, each with its colour on the timeline. It takes the width that the others leave. */
export function named<Row>(
  name: string,
  of: (row: Row) => [short: string, kind: Kind, full?: string],
  act: (row: Row) => void,
): Column<Row> {
  const cell = (row: Row) => {
    const [short, kind, full] = of(row);
    return titled(
      full ?? short,
      button("name", () => act(row), tinted(span("swatch"), short, kind), short),
    );
  };
  return { name, key: (row) => of(row)[0], cell, className: "wide" };
}

/** It is sorted by the column `first`, unless the address has another for the table of this `id`. */
export function table<Row>(
  session: Session,
  id: string,
  columns: Column<Row>[],
  rows: Row[],
  first: string,
): HTMLElement {
  const holder = div("");
  const saved = session.state.sort.split(",");
  const [, name, direction] = saved[0] === id ? saved : [id, first, "1"];
  let [sorted, sign, shown] = [columns.find((it) => it.name === name), direction === "-1" ? -1 : 1, PAGE];
  const isText = () => rows.length > 0 && typeof sorted?.key?.(rows[0]) === "string";

  const heading = (column: Column<Row>) => {
    const sort = () => {
      [sorted, sign] = [column, sorted === column ? -sign : 1];
      session.set({ sort: [id, column.name, sign].join() });
      draw();
      holder.querySelector<HTMLElement>("th[aria-sort] button")?.focus();
    };
    const made = element("th", column.className ?? "", column.key ? button("", sort, column.name) : column.name);
    if (column === sorted) made.ariaSort = isText() === sign > 0 ? "ascending" : "descending";
    return made;
  };
  const compare = (one: Row, other: Row) => {
    const [a, b] = [one, other].map((row) => sorted?.key?.(row) ?? 0);
    return sign * (typeof a === "string" ? a.localeCompare(String(b)) : Number(b) - a);
  };
  const line = (row: Row) => element("tr", "", ...columns.map((it) => element("td", it.className ?? "", it.cell(row))));
  const more = () => {
    shown *= 3;
    draw();
  };
  function draw() {
    const head = element("thead", "", element("tr", "", ...columns.map(heading)));
    const body = element("tbody", "", ...rows.toSorted(compare).slice(0, shown).map(line));
    fill(
      holder,
      element("table", "", head, body),
      rows.length > shown && button("link more", more, `${count(rows.length - shown)} more`),
    );
  }
  draw();
  return holder;
}
