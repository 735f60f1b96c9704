// Reads the columns of numbers that html/packed_column.c writes.

const WHOLE = 0, REPEAT = 1;

function unpack(text, column) {
  const bytes = atob(text);
  const real = new DataView(new ArrayBuffer(8));
  let value = 0;
  for (let at = 0, count = 0; at < bytes.length;) {
    let byte = bytes.charCodeAt(at++);
    const kind = byte & 3;
    // Bitwise operators would cut the number to 32 bits.
    let number = (byte & 127) >> 2;
    for (let scale = 32; byte & 128; scale *= 128) {
      byte = bytes.charCodeAt(at++);
      number += (byte & 127) * scale;
    }
    if (kind === REPEAT) {
      for (; number > 0; number--)
        column[count++] = value;
      continue;
    }
    if (kind === WHOLE) {
      value = number % 2 ? -(number + 1) / 2 : number / 2;
    } else {
      for (let i = 0; i < 8; i++)
        real.setUint8(i, bytes.charCodeAt(at++));
      value = real.getFloat64(0, true);
    }
    column[count++] = value;
  }
  return column;
}

// `types` gives an array type for each column that is wanted. A table that is absent is empty.
export function unpackTable(table = { length: 0 }, types) {
  const columns = { length: table.length };
  for (const [name, Type] of Object.entries(types))
    columns[name] = unpack(table[name] || "", new Type(table.length));
  return columns;
}
