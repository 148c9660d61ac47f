/** The regular expression that matches just this text. */
export const asLiteralPattern = (text: string): string => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
