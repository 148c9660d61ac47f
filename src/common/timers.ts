/** The longest delay that a Node timer takes. A longer one fires at once. */
export const MAX_TIMER_MS: number = 2 ** 31 - 1;
