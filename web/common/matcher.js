// Searching names.

/**
 * A query is plain text if one of `names` has it, since many names are no valid pattern or a
 * misleading one: "operator()", "[kernel]". Else it is a regular expression.
 * @param {string} query
 * @param {string[]} names
 * @returns {(name: string) => boolean}
 */
export function matcher(query, names) {
  const lower = query.toLowerCase();
  /** @param {string} name */
  const literal = (name) => name.toLowerCase().includes(lower);
  if (names.some(literal)) return literal;
  try {
    const pattern = new RegExp(query, "i");
    return (name) => pattern.test(name);
  } catch {
    return literal;
  }
}
