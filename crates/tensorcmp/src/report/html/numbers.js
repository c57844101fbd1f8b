// Reading the packed elements, and writing numbers for people.

const ARRAYS = {
  u8: Uint8Array,
  u32: Uint32Array,
  u64: BigUint64Array,
  i64: BigInt64Array,
  f32: Float32Array,
  f64: Float64Array,
  c64: Float32Array,
  c128: Float64Array,
};

const MISMATCH_GRADE = 2;
const UNSELECTED_GRADE = 3;

/** Each value is a list of its parts: one, or two for a complex number. */
function unpackColumn([dtype, base64]) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const parts = [...new ARRAYS[dtype](bytes.buffer)];
  if (!dtype.startsWith("c")) return parts.map((part) => [part]);
  return Array.from({ length: parts.length / 2 }, (_, k) => parts.slice(2 * k, 2 * k + 2));
}

function unpack(packed) {
  const columns = [packed.indices, packed.grades, packed.actual, packed.expected];
  const [indices, grades, actual, expected] = columns.map(unpackColumn);
  return indices.map(([index], k) => ({
    index: Number(index),
    isMismatch: grades[k][0] === MISMATCH_GRADE,
    isSelected: grades[k][0] !== UNSELECTED_GRADE,
    actual: actual[k],
    expected: expected[k],
    error: distance(actual[k], expected[k]),
  }));
}

/** Infinite for a NaN or an infinity that the other side does not share. */
function distance(actual, expected) {
  const apart = (x = 0, y = 0) => {
    if (typeof x === "bigint" && typeof y === "bigint") return Number(x - y);
    return Object.is(x, y) ? 0 : Number(x) - Number(y);
  };
  const size = Math.hypot(apart(actual[0], expected[0]), apart(actual[1], expected[1]));
  return Number.isNaN(size) ? Infinity : size;
}

/** A number as the text report writes it. */
function spell(x) {
  if (typeof x === "bigint") return String(x);
  if (!Number.isFinite(x)) return Number.isNaN(x) ? "nan" : x > 0 ? "inf" : "-inf";
  const isPlain = x === 0 || (Math.abs(x) >= 1e-4 && Math.abs(x) < 1e10);
  return isPlain ? String(x) : x.toExponential().replace("+", "");
}

function brief(x, digits = 3) {
  return spell(Number(x.toPrecision(digits)));
}

/** A value, with as many digits as tell it from its neighbours in its packed type. */
function exact(parts, [dtype]) {
  const shortest = (x) => {
    if (ARRAYS[dtype] !== Float32Array) return x;
    const roundings = [1, 2, 3, 4, 5, 6, 7, 8, 9].map((digits) => Number(x.toPrecision(digits)));
    return roundings.find((rounded) => Math.fround(rounded) === x) ?? x;
  };
  const [real, imaginary] = parts.map((part) => spell(shortest(part)));
  return imaginary ? `${real}+${imaginary}j`.replace("+-", "-") : real;
}

function count(n) {
  return n.toLocaleString("en-US");
}

function percent(part, whole) {
  // Rounding must not make "nearly all" read as "all".
  return `${brief(part < whole ? Math.min((100 * part) / whole, 99.9) : 100)}%`;
}

function coordinates(shape, index) {
  const list = [];
  for (const extent of [...shape].reverse()) {
    list.unshift(index % extent);
    index = Math.floor(index / extent);
  }
  return list;
}

function bracketed(list) {
  return `[${list.join(", ")}]`;
}

/** An element as a tooltip shows it. */
function describe(tensor, element) {
  const { actual, expected } = tensor.picture.cells;
  const verdict = element.isMismatch ? " mismatch" : "";
  const place = bracketed(coordinates(tensor.shape, element.index));
  if (!element.isSelected) return { title: `${place} not selected`, rows: [] };
  return {
    title: place + verdict,
    rows: [
      ["actual", exact(element.actual, actual)],
      ["expected", exact(element.expected, expected)],
      ["error", brief(element.error)],
    ],
  };
}
