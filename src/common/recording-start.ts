// The console's page imports this too, so it must not use Node's modules.
const STARTED = /^(\d{4})(\d\d)(\d\dT\d\d)(\d\d)(\d\d)(\d{3})Z-.*/;

export const recordingStartMs = (file: string): number => Date.parse(file.replace(STARTED, "$1-$2-$3:$4:$5.$6Z"));
