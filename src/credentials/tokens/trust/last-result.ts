/** Every terminal of a user is given the same CAs, and converting them again would add milliseconds to each opening. */
export function lastResult<Value>(): (key: string, compute: () => Value) => Value {
  let last: { readonly key: string; readonly value: Value } | undefined;
  return (key, compute) => {
    if (last?.key !== key) last = { key, value: compute() };
    return last.value;
  };
}
