export const EXIT_FAILED_CHECK = 1;
export const EXIT_BAD_USAGE = 2;
